//! The keywords and operators that the syntax tree holds as values.

crate::words! {
    /// What a rule says, and the answer to a request. Stricter is greater.
    pub enum Effect { Allow = "allow", Ask = "ask", Deny = "deny" }
}

crate::words! {
    pub enum Promise { Never = "never", Gated = "gated", Always = "always" }
}

crate::words! {
    pub enum Expected { Allow = "allow", Ask = "ask", Deny = "deny", Error = "error" }
}

crate::words! {
    pub enum Comparison {
        Equal = "==",
        NotEqual = "!=",
        Less = "<",
        AtMost = "<=",
        Greater = ">",
        AtLeast = ">=",
    }
}

impl Comparison {
    /// The same comparison with its sides swapped.
    #[must_use]
    pub fn flipped(self) -> Self {
        match self {
            Self::Equal | Self::NotEqual => self,
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
        }
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }

    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

crate::words! {
    pub enum Arithmetic { Add = "+", Subtract = "-", Multiply = "*", Divide = "/", And = "&" }
}

impl Arithmetic {
    pub fn precedence(self) -> u8 {
        match self {
            Self::And => 0,
            Self::Add | Self::Subtract => 1,
            Self::Multiply | Self::Divide => 2,
        }
    }
}

crate::words! {
    pub enum TextTest { Like = "like", Matches = "matches", Under = "under" }
}

crate::words! {
    pub enum Aggregator { Count = "count", Sum = "sum", Min = "min", Max = "max", Latest = "latest", First = "first" }
}

impl Aggregator {
    /// Whether the aggregate has a value over no rows at all.
    pub fn is_total(self) -> bool {
        matches!(self, Self::Count | Self::Sum)
    }
}
