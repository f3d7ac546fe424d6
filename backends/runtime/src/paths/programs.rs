//! What common programs do with their arguments. A program that is not listed may read or write any path that it is
//! given.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    /// An input of a test runner, a compiler or an interpreter. Rules take it for a read, though the program could do
    /// more.
    Input,
    Execute,
    Write,
    /// A write by a program whose operands are all files, whether they exist or not.
    Create,
    Delete,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operands {
    Paths,
    /// Paths, or text that may hold code.
    Unknown,
    /// The first operand is a pattern, unless an option gives the pattern.
    PatternFirst,
    /// The first operand is a script, unless an option gives the script.
    ScriptFirst,
    /// The first operand is the file of a script, which may do anything with the others. The input is code.
    Interpreter,
    /// The operands are copied or moved to the last one.
    Sources,
    /// The operands are only printed.
    Text,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recursion {
    Never,
    Always,
    /// With `--recursive`, `--archive`, or one of these letters.
    With(&'static str),
}

/// What a group of programs does with its arguments. Each list is separated by spaces.
#[derive(Clone, Copy)]
pub struct Program {
    pub names: &'static str,
    pub access: Access,
    pub operands: Operands,
    pub recursion: Recursion,
    /// Options whose value is no path.
    pub text_options: &'static str,
    /// Short options whose value is a path, or code.
    pub path_options: &'static str,
    /// Options and subcommands with which the program may write its arguments. A long option may be abbreviated, or
    /// have a suffix.
    pub writes_with: &'static str,
}

/// Long options that take prose or a pattern, whatever the program.
pub(crate) const TEXT_OPTIONS: &str = "--author --body --comment --description --exclude --exclude-dir --grep --ignore-pattern \
    --jq --message --reason --subject --title";
pub(crate) const DIRECTORY_OPTIONS: &str = "-C --cd --chdir --cwd --dir --directory --prefix --work-tree";

pub(crate) const UNKNOWN_PROGRAM: Program = Program {
    names: "",
    access: Access::Write,
    operands: Operands::Unknown,
    recursion: Recursion::Never,
    text_options: "",
    path_options: "",
    writes_with: "",
};
const READER: Program = Program { access: Access::Read, operands: Operands::Paths, ..UNKNOWN_PROGRAM };
const GIT_READER: Program = Program { writes_with: "--output", ..READER };
const SEARCHER: Program = Program { operands: Operands::PatternFirst, path_options: "-f", ..READER };
const GREP: Program = Program {
    names: "egrep fgrep grep zgrep",
    recursion: Recursion::With("rR"),
    text_options: "-A -B -C -D -d -e -m --after-context --before-context --binary-files --context --devices --directories \
        --include --label --max-count --regexp",
    ..SEARCHER
};
const COPIER: Program = Program { operands: Operands::Sources, path_options: "-t", ..READER };

const PROGRAMS: &[Program] = &[
    Program {
        names: "[ b2sum base32 base64 basename bat cat cd cksum cmp column comm df dirname du expand file fold head hexdump \
            less ls md5sum more nl od paste pushd readlink realpath rev sha1sum sha256sum sha512sum shasum stat strings tac \
            tail test type wc which zcat",
        writes_with: "--log-file",
        ..READER
    },
    Program { names: "cut", text_options: "-b -c -d -f", ..READER },
    Program { names: "sort tree", text_options: "-I -k", writes_with: "-o --output", ..READER },
    Program { names: "diff", recursion: Recursion::Always, text_options: "-I -x", ..READER },
    Program {
        names: "find",
        text_options: "-iname -ipath -iregex -name -path -printf -regex -wholename",
        writes_with: "-delete -exec -execdir -fls -fprint -fprint0 -fprintf -ok -okdir",
        operands: Operands::Unknown,
        ..READER
    },
    GREP,
    Program { names: "rgrep", recursion: Recursion::Always, ..GREP },
    Program {
        names: "rg",
        recursion: Recursion::Always,
        text_options: "-A -B -C -E -M -T -d -e -g -j -m -r -t --after-context --before-context --color --colors --context \
            --encoding --engine --glob --iglob --max-columns --max-count --max-depth --max-filesize --regexp --replace \
            --sort --sortr --threads --type --type-not",
        writes_with: "--pre",
        ..SEARCHER
    },
    Program { names: "ack ag", recursion: Recursion::Always, text_options: "-A -B -C -G -m", ..SEARCHER },
    Program { names: "jq yq", writes_with: "-i --inplace", ..SEARCHER },
    Program {
        names: "awk gawk mawk sed",
        operands: Operands::ScriptFirst,
        text_options: "-F",
        path_options: "-e -f -v",
        writes_with: "-i --in-place",
        ..READER
    },
    Program { names: ": apply_patch applypatch echo printf tr true", operands: Operands::Text, ..READER },
    Program { names: "cp", recursion: Recursion::With("arR"), writes_with: "-l -s --link --symbolic-link", ..COPIER },
    Program {
        names: "rsync scp",
        access: Access::Input,
        recursion: Recursion::With("ar"),
        path_options: "-e",
        ..COPIER
    },
    Program { names: "mv", access: Access::Delete, recursion: Recursion::Always, ..COPIER },
    Program { names: "7z tar", recursion: Recursion::Always, ..UNKNOWN_PROGRAM },
    Program { names: "gzip zip", recursion: Recursion::With("rR"), ..UNKNOWN_PROGRAM },
    Program { names: "mkdir tee touch", access: Access::Create, text_options: "-m", ..READER },
    Program { names: "rm rmdir shred unlink", access: Access::Delete, recursion: Recursion::With("rR"), ..READER },
    Program {
        names: ". bash bun dash deno eval fish ksh lua node perl php pwsh python python2 python3 ruby sh source zsh",
        operands: Operands::Interpreter,
        path_options: "-c -e",
        ..UNKNOWN_PROGRAM
    },
    Program {
        names: "c++ cargo cc clang eslint flake8 g++ gcc go gofmt golangci-lint gradle javac jest just make mise mvn mypy npm \
            pnpm pylint pyright pytest ruff rustc shellcheck tsc unittest vitest yarn",
        access: Access::Input,
        text_options: "-k -run",
        writes_with: "-o -w --fix --output --out-dir --write exec fix fmt format",
        ..UNKNOWN_PROGRAM
    },
    Program {
        names: "gh glab",
        operands: Operands::Paths,
        text_options: "-b -f -m -q -t --raw-field",
        ..UNKNOWN_PROGRAM
    },
    Program { names: "hg jj svn", text_options: "-m", ..UNKNOWN_PROGRAM },
];

const GIT_SUBCOMMANDS: &[Program] = &[
    Program {
        names: "add blame branch cat-file check-attr check-ignore describe hash-object ls-files ls-tree merge-base push \
            rev-list rev-parse shortlog status",
        ..GIT_READER
    },
    Program { names: "diff diff-tree log show", text_options: "-G -S", ..GIT_READER },
    Program { names: "commit merge notes tag", text_options: "-m", path_options: "-F -S -t -u", ..GIT_READER },
    Program { names: "grep", text_options: "-A -B -C -e -m", writes_with: "-O --open-files-in-pager", ..SEARCHER },
    Program { names: "stash", operands: Operands::Paths, text_options: "-m", ..UNKNOWN_PROGRAM },
    Program { names: "mv", access: Access::Delete, ..COPIER },
    Program { names: "rm", access: Access::Delete, ..READER },
];

pub fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| !item.is_empty() && item == word)
}

pub fn find(name: &str) -> Option<Program> {
    let name = if name.starts_with("python3.") { "python3" } else { name };
    PROGRAMS.iter().find(|program| is_listed(program.names, name)).copied()
}

pub(crate) fn git_subcommand(name: &str) -> Program {
    GIT_SUBCOMMANDS.iter().find(|program| is_listed(program.names, name)).copied().unwrap_or(UNKNOWN_PROGRAM)
}
