//! Why a pattern, or a literal path, host, port or URL, is invalid.

use polc_syntax::limits;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    // Globs of every kind.
    #[error("the pattern is longer than the limit of {} characters", limits::PATTERN_CHARACTERS)]
    TooLong,
    #[error("`}}` has no `{{`; write `[}}]` for a literal brace")]
    UnopenedBrace,
    #[error("`***` has no meaning; write `*` or `**`")]
    TripleStar,
    #[error("braces are nested deeper than the limit of {}", limits::NESTING)]
    TooDeep,
    #[error(
        "braces list alternatives, as in `{{a,b}}`; write `*` for any text, or `[{{]` and `[}}]` for literal braces"
    )]
    BracesWithoutComma,
    #[error("`{{` is never closed; write `[{{]` for a literal brace")]
    UnclosedBrace,
    #[error("write `[!a]`, not `[^a]`, for every character but `a`")]
    CaretInClass,
    #[error("`[` is never closed; write `[[]` for a literal bracket")]
    UnclosedClass,
    #[error("the range `{0}-{1}` runs backwards")]
    BackwardsRange(char, char),
    #[error("this class matches no character")]
    EmptyClass,
    #[error("the braces expand to more than the limit of {} alternatives", limits::ALTERNATIVES)]
    TooManyAlternatives,

    // Paths.
    #[error("a path cannot be empty or hold a NUL character")]
    InvalidLiteralPath,
    #[error("`~` is the home only before `/`; write `./~name` for a file with that name")]
    OtherHome,
    #[error("a path cannot be empty; write \".\" for the workspace")]
    EmptyPath,
    #[error("a path cannot hold a NUL character")]
    NulInPath,
    #[error("`..` is not allowed in a pattern; write the path that it leads to")]
    ParentInPath,
    #[error("`**` must be a whole part of a path, as in `**/*.key`")]
    DoubleStarInPart,

    // Hosts and ports.
    #[error("`{0}` is not a port; ports run from 1 to 65535")]
    InvalidPort(String),
    #[error("the port range `{0}` runs backwards")]
    BackwardsPorts(String),
    #[error("this is a URL; name only the host here, or write an `http` rule")]
    UrlAsHost,
    #[error("a param's value is literal text, so its `*` is not a port")]
    LiteralStarAsPort,
    #[error("`{0}` is not an address range such as `192.0.2.0/24` or `[2001:db8::/32]`")]
    InvalidAddressRange(String),
    #[error("`localhost` stands for the loopback addresses too, so it needs a pattern of its own")]
    LocalhostAmongNames,
    #[error("wildcards match names, never addresses; write a range such as `192.0.2.0/24`")]
    WildcardInAddress,
    #[error("`**` must be a whole label of a host, as in `**.example.com`")]
    DoubleStarInLabel,
    #[error("names are matched in punycode, so a class holds only ASCII; list them in braces")]
    NonAsciiClass,
    #[error("`{0}` cannot stand in a label with a wildcard")]
    InvalidInWildcardLabel(char),
    #[error("`{0}` is not a valid host name")]
    InvalidHostName(String),
    #[error("a host name cannot hold `{0}`")]
    InvalidInHostName(char),
    #[error("a host name cannot have an empty label; write `**.example.com` for every name beneath a domain")]
    EmptyLabel,
    #[error("`{0}` is neither a name nor an address in its usual form")]
    NumericHostName(String),

    // Patterns that their verb or their statement does not take.
    #[error("`udp` takes addresses, since a datagram carries no name")]
    NameForUdp,
    #[error("a name cannot be empty")]
    EmptyName,
    #[error("`^` is for restrictions; this matches as it is spelt anyway")]
    CaretOutsideRestriction,
    #[error("`{0}` is not an address range such as `10.0.0.0/8`")]
    InvalidAtRange(String),

    // URLs.
    #[error("a URL starts with `https://` or `http://`")]
    UnknownScheme,
    #[error("a URL pattern ends with its path; test the query in a condition, as in `if query.name == \"value\"`")]
    QueryInUrl,
    #[error("`.` and `..` are removed from a path before it is matched; write the path that they lead to")]
    DotSegment,

    // Commands.
    #[error("a command cannot be empty")]
    EmptyCommand,
    #[error("a command cannot hold a NUL character")]
    NulInCommand,
    #[error(
        "a `run` pattern is one command, so it cannot hold `{0}`; write a pattern for each command and a file rule for a redirection, or quote it"
    )]
    ShellOperator(char),
    #[error("a quote in this command is never closed")]
    UnclosedQuote,

    // Regular expressions.
    #[error("the regular expression is larger than the limit of 10 MiB when compiled")]
    RegexTooLarge,
    #[error("invalid regular expression: {}", regex_problem(.0))]
    InvalidRegex(Box<regex_syntax::Error>),
}

/// The problem alone, without the library's copy of the expression.
fn regex_problem(error: &regex_syntax::Error) -> String {
    match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        other => other.to_string().lines().last().unwrap_or_default().to_owned(),
    }
}
