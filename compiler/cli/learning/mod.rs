//! `polc learn`: from what a run or a log shows to the least policy that allows it.
//!
//! A source gives what was [`Seen`]. `grants` makes statements of it, and `proposal` replays all of it against them.

mod folding;
mod grants;
mod log;
#[cfg(target_os = "linux")]
mod places;
mod proposal;
#[cfg(target_os = "linux")]
mod run;
mod standard;

use polc_core::request::Request;

pub use self::log::from_log;
pub use self::proposal::propose;
#[cfg(target_os = "linux")]
pub use self::run::from_run;
pub use self::standard::Standard;

#[derive(Default)]
pub struct Seen {
    sights: Vec<Sight>,
    /// What a log shows to have been denied.
    refused: Vec<Request>,
    /// What it shows to have gone ahead only once a person agreed.
    approved: Vec<Request>,
    /// The module of `std` that declares the tools.
    tools: Option<&'static str>,
    /// Statements that the source has settled by itself, with their comments.
    paragraphs: Vec<String>,
    /// What else the reader must know, a sentence each.
    remarks: Vec<String>,
    pub has_failed: bool,
}

/// A request that went ahead.
struct Sight {
    request: Request,
    need: Need,
}

/// What it takes to allow a request again.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
enum Need {
    Itself,
    /// Its verb on this directory.
    Directory(String),
    /// One of the source's paragraphs.
    Settled,
    /// Nothing is to allow it, for this reason.
    Barred(String),
}

impl Seen {
    fn add(&mut self, request: Request, need: Need) {
        self.sights.push(Sight { request, need });
    }
}

impl Sight {
    /// The request that a grant must allow.
    fn wanted(&self) -> Request {
        match &self.need {
            Need::Directory(directory) => Request::Path(self.request.verb(), directory.clone()),
            Need::Itself | Need::Settled | Need::Barred(_) => self.request.clone(),
        }
    }
}
