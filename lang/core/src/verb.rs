//! The kinds of request.

polc_syntax::words! {
    pub enum Verb {
        Read = "read",
        Write = "write",
        Delete = "delete",
        Exec = "exec",
        Connect = "connect",
        Http = "http",
        Udp = "udp",
        Listen = "listen",
        Socket = "socket",
        Syscall = "syscall",
        Capability = "capability",
        Env = "env",
        Call = "call",
        Run = "run",
    }
}

impl Verb {
    pub const FILES: [Verb; 4] = [Verb::Read, Verb::Write, Verb::Delete, Verb::Exec];

    pub fn is_file(self) -> bool {
        Self::FILES.contains(&self)
    }

    pub fn is_outbound(self) -> bool {
        matches!(self, Verb::Connect | Verb::Http | Verb::Udp)
    }

    /// Whether both are about files, or both about the network. A reader gives one verb for each such family.
    pub fn is_same_family(self, other: Verb) -> bool {
        self == other || self.is_file() && other.is_file() || self.is_outbound() && other.is_outbound()
    }
}
