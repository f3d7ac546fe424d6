//! What Claude Code does with no rule and no prompt, as seen by running it.

use polc_core::policy::{self, Verb};
use polc_syntax::ast::Selector;
use polc_syntax::build::{GeneratedRule, LineBreak, allow, select};

/// The tools that never prompt. `Read` and the other file tools are governed by the file rules.
#[rustfmt::skip]
pub const TOOLS: &[&str] = &[
    "Agent", "AskUserQuestion", "CronCreate", "CronDelete", "CronList", "EnterPlanMode", "EnterWorktree", "ExitWorktree",
    "LSP", "ListAgents", "ReportFindings", "ScheduleWakeup", "SendMessage", "TaskCreate", "TaskGet", "TaskList",
    "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite", "ToolSearch",
];

/// The commands that Claude Code takes for read-only, in the lines in which the rule is printed. Of a program that can also
/// write or run another, only the plain uses are listed, since an imported policy enforces these grants.
#[rustfmt::skip]
const READ_ONLY_COMMANDS: &[&[&str]] = &[
    &["{base64,basename,cal,cat,cd,cmp,column,comm,cut,df,diff,dirname,du,echo,egrep,expand,expr,false,fgrep} **"],
    &["{fmt,fold,free,grep,groups,head,hexdump,id,jq,locale,ls,md5sum,netstat,nl,nproc,numfmt,od,paste,pgrep,pr,ps} **"],
    &["{pwd,readlink,realpath,rev,seq,sha1sum,sha256sum,sleep,stat,strings,tac,tail,test,tr,true,tsort,type,uname} **"],
    &["{unexpand,uptime,wc,which,whoami} **", "docker {images,inspect,logs,ps} **", "{node,python,python3} --version"],
    &["{arch,date,fd,history,hostname,ifconfig,lsof,rg,sort,ss,tree,uniq}", "{fd,file,printf,rg,sort,tree} [!-]*"],
    &["rg [!-]* [!-]*", "date +*", "sed -n {[0-9],[0-9][,][0-9]}p [!-]*", "sort -{n,r,rn,u} [!-]*"],
    &["git {blame,cat-file,describe,diff,for-each-ref,log,ls-files,merge-base,rev-list,rev-parse,shortlog,show,status} **"],
    &["git {branch,ls-remote,reflog,remote,tag}", "git branch {-a,-r,-vv,--list,--show-current}", "git grep [!-]*"],
    &["git {remote -v,stash list,stash show,tag -l,worktree list,config --get [!-]*}"],
];
const FIND: &str = "find **";

/// The grants of the read-only commands.
pub(crate) fn read_only_commands() -> [GeneratedRule; 2] {
    let find = run(&[FIND]).except(["find ** -{delete,exec,execdir,ok,okdir,fls,fprint,fprint0,fprintf} **"]);
    [allow(run(&READ_ONLY_COMMANDS.concat())).break_before(LineBreak::after_each(READ_ONLY_COMMANDS, 0)), allow(find)]
}

/// Whether a rule has the patterns of one of [`read_only_commands`].
pub(crate) fn grants_read_only_commands(rule: &policy::Rule) -> bool {
    let patterns = || rule.selector.patterns.iter().map(|pattern| &*pattern.written);
    patterns().eq(READ_ONLY_COMMANDS.concat()) || patterns().eq([FIND])
}

/// An over-approximation of the other commands that Claude Code takes for read-only. Claude Code knows each option of
/// these programs.
pub(crate) fn other_read_only_commands() -> [Selector; 7] {
    [
        run(&["{[[],arch,fd,fdfind,file,help,history,lsof,man,printf,rg,ss,tput,tree,uniq} **"])
            .except(["** {-x,-X,--exec*,--pre*} **"]),
        run(&["{date,hostname,ifconfig} -* **", "sort **"])
            .except(["{date,hostname,sort} ** {-o*,-s*,--output*,--set*} **"]),
        run(&["sed {-n,-E,-e,-r} **"]).except(["sed ** {-i*,--in-place*} **"]),
        run(&["git {branch,tag} -* **"])
            .except(["git * ** {-d,-D,-m,-M,-c,-C,-f,-s,-u,--delete,--move,--copy,--force} **"]),
        run(&["git {grep,ls-remote,reflog show,remote show,stash list,stash show,worktree list,config --get} **"]),
        run(&["claude {-h,--help}", "node -v", "ip addr"]),
        run(&["xargs {echo,grep,head,printf,tail,wc} **"]),
    ]
}

fn run(patterns: &[&str]) -> Selector {
    select(&[Verb::Run], patterns)
}

/// The operands of a command that is among [`other_read_only_commands`] and is known to need no rule.
pub(crate) fn read_operands<'w>(words: &[&'w str]) -> Option<Vec<&'w str>> {
    let are_lines = |script: &str| script.strip_suffix('p').is_some_and(|lines| lines.splitn(2, ',').all(is_number));
    match words {
        ["rg", rest @ ..] => operands(rest, &["-F", "-c", "-i", "-l", "-n", "-v", "-w"]),
        ["git", "grep", rest @ ..] => operands(rest, &["-i", "-l", "-n", "-w"]),
        ["sort", rest @ ..] => operands(rest, &["-n", "-r", "-u"]),
        ["tree", "-L", depth, rest @ ..] if is_number(depth) => operands(rest, &["-a", "-d"]),
        ["tree", rest @ ..] => operands(rest, &["-a", "-d"]),
        ["file", rest @ ..] => operands(rest, &["-b"]),
        ["sed", "-n", script, rest @ ..] if are_lines(script) => operands(rest, &[]),
        ["uniq", "-c" | "-d" | "-u"] | ["date", "-u"] | ["hostname", "-f"] | ["node", "-v"] | ["ip", "addr"] => {
            Some(Vec::new())
        }
        ["git", "branch", "-v"] | ["git", "tag", "--list"] => Some(Vec::new()),
        _ => None,
    }
}

/// The operands of a command that `acceptEdits` is known to run if they are in the workspace.
pub(crate) fn edited_operands<'w>(words: &[&'w str]) -> Option<Vec<&'w str>> {
    match words {
        ["cp" | "rmdir" | "touch", rest @ ..] => operands(rest, &[]),
        ["mkdir", rest @ ..] => operands(rest, &["-p", "-v"]),
        ["rm", rest @ ..] => operands(rest, &["-f", "-r", "-rf"]),
        _ => None,
    }
}

/// The words that are not options. `None` if there is an option that is not among `options`.
fn operands<'w>(words: &[&'w str], options: &[&str]) -> Option<Vec<&'w str>> {
    let others = words.iter().copied().filter(|word| !options.contains(word));
    others.map(|word| (!word.starts_with('-')).then_some(word)).collect()
}

/// The built-in skills that are known to need no permission. Nor does any other skill that grants no tools.
pub(crate) const SKILLS: &[&str] =
    &["code-review", "dataviz", "init", "plugin-authoring", "review", "run", "simplify", "workflow-authoring"];

/// What `WebFetch` reads unasked, on any port: a host, or a path and all that is beneath it.
#[rustfmt::skip]
pub(crate) const DOCUMENTATION_SITES: &[&str] = &[
    "agentskills.io", "angular.io", "asp.net", "blazor.net", "bun.sh", "claude.com/docs", "cloud.google.com",
    "code.claude.com", "cypress.io", "d3js.org", "dev.mysql.com", "dev.wix.com/docs", "devcenter.heroku.com",
    "developer.android.com", "developer.apple.com", "developer.mozilla.org", "doc.rust-lang.org", "docs.aws.amazon.com",
    "docs.djangoproject.com", "docs.flutter.dev", "docs.getdbt.com", "docs.netlify.com", "docs.oracle.com",
    "docs.python.org", "docs.spring.io", "docs.stripe.com", "docs.swift.org", "docs.unity.com", "docs.unrealengine.com",
    "dotnet.microsoft.com", "en.cppreference.com", "expressjs.com", "fastapi.tiangolo.com", "flask.palletsprojects.com",
    "getbootstrap.com", "git-scm.com", "github.com/anthropics", "go.dev/doc", "go.dev/ref", "gradle.org", "graphql.org",
    "hibernate.org", "httpd.apache.org", "huggingface.co/docs", "jestjs.io", "jquery.com", "jupyter.org", "keras.io",
    "kotlinlang.org", "kubernetes.io", "laravel.com", "learn.microsoft.com", "matplotlib.org", "maven.apache.org",
    "modelcontextprotocol.io", "nextjs.org", "nginx.org", "nodejs.org", "numpy.org", "pandas.pydata.org",
    "platform.claude.com", "prisma.io", "pytorch.org", "react.dev", "reactnative.dev", "reactrouter.com", "redis.io",
    "redux.js.org", "requests.readthedocs.io", "ruby-doc.org", "scikit-learn.org", "selenium.dev", "spark.apache.org",
    "symfony.com", "tailwindcss.com", "threejs.org", "tomcat.apache.org", "vercel.com/docs", "vuejs.org",
    "webpack.js.org", "wordpress.org/documentation", "www.ansible.com", "www.docker.com", "www.kaggle.com/docs",
    "www.mongodb.com", "www.php.net", "www.postgresql.org", "www.sqlite.org", "www.tensorflow.org", "www.terraform.io",
    "www.typescriptlang.org",
];

/// `acceptEdits` runs these on paths in the working directories.
pub(crate) const EDITING_PROGRAMS: &str = "{cp,mkdir,mv,rm,rmdir,sed,touch}";

/// The grants for [`EDITING_PROGRAMS`] on paths that are surely in the workspace: relative paths, or up to two absolute
/// ones, without `..`.
pub(crate) fn editing_commands() -> [GeneratedRule; 2] {
    let absolute = "{,-* }{,'${workspace}'/* }'${workspace}'/*";
    [
        allow(run(&[&format!("{EDITING_PROGRAMS} **")]).except(["** /**", "** **..**"])),
        allow(run(&[&format!("{EDITING_PROGRAMS} {absolute}")]).except(["** **..**"])),
    ]
}

/// The notes of subagents, which are read and written in every mode.
pub(crate) const MEMORY: [&str; 2] = ["./.claude/agent-memory{,-local}/**/*.md", "~/.claude/agent-memory/**/*.md"];

/// The variables that an allowed command may set.
#[rustfmt::skip]
pub(crate) const HARMLESS_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY", "BLOCKSIZE", "BLOCK_SIZE", "CGO_ENABLED", "CHARSET", "CI", "CLICOLOR", "CLICOLOR_FORCE",
    "COLORTERM", "COLUMNS", "DEBIAN_FRONTEND", "FORCE_COLOR", "GCC_COLORS", "GIT_TERMINAL_PROMPT", "GO111MODULE",
    "GOARCH", "GOEXPERIMENT", "GOOS", "GREP_COLOR", "GREP_COLORS", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE",
    "LC_TIME", "LINES", "LSCOLORS", "LS_COLORS", "NODE_ENV", "NO_COLOR", "PYTEST_DEBUG",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "RUST_BACKTRACE", "RUST_LOG",
    "TERM", "TIME_STYLE", "TZ",
];

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
