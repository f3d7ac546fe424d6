//! What Claude Code does with no rule and no prompt, as seen by running it.

/// What `Read` and its like may touch is for the file rules to say.
#[rustfmt::skip]
pub const TOOLS: &[&str] = &[
    "Agent", "AskUserQuestion", "CronCreate", "CronDelete", "CronList", "EnterPlanMode", "EnterWorktree", "ExitWorktree",
    "LSP", "ListAgents", "ReportFindings", "ScheduleWakeup", "SendMessage", "TaskCreate", "TaskGet", "TaskList",
    "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite", "ToolSearch",
];

/// The commands that it takes for read-only. Of a program that can also write or run another, only the plain uses are here,
/// since an imported policy enforces these grants.
pub const COMMANDS: &str = r#"
allow run "{base64,basename,cal,cat,cd,cmp,column,comm,cut,df,diff,dirname,du,echo,egrep,expand,expr,false,fgrep} **",
    "{fmt,fold,free,grep,groups,head,hexdump,id,jq,locale,ls,md5sum,netstat,nl,nproc,numfmt,od,paste,pgrep,pr,ps} **",
    "{pwd,readlink,realpath,rev,seq,sha1sum,sha256sum,sleep,stat,strings,tac,tail,test,tr,true,tsort,type,uname} **",
    "{unexpand,uptime,wc,which,whoami} **", "docker {images,inspect,logs,ps} **", "{node,python,python3} --version",
    "{arch,date,fd,history,hostname,ifconfig,lsof,rg,sort,ss,tree,uniq}", "{fd,file,printf,rg,sort,tree} [!-]*",
    "rg [!-]* [!-]*", "date +*", "sed -n [0-9]p [!-]*",
    "git {blame,cat-file,describe,diff,for-each-ref,log,ls-files,merge-base,rev-list,rev-parse,shortlog,show,status} **",
    "git {branch,ls-remote,reflog,remote,tag}", "git branch {-a,-r,-vv,--list,--show-current}", "git grep [!-]*",
    "git {remote -v,stash list,stash show,tag -l,worktree list,config --get [!-]*}"
allow run "find **" except "find ** -{delete,exec,execdir,ok,okdir,fls,fprint,fprint0,fprintf} **""#;

/// `acceptEdits` runs these on paths in the working directories, where a relative path without `..` surely is.
pub const EDITING_COMMANDS: &str = r#"allow run "{cp,mkdir,mv,rm,rmdir,sed,touch} **" except "** /**", "** **..**""#;

/// The notes of subagents, which are read and written in every mode.
pub const MEMORY: [&str; 2] = ["./.claude/agent-memory{,-local}/**/*.md", "~/.claude/agent-memory/**/*.md"];
