//! The digest by which a reviewer accepts one review and no other.
//!
//! It is a hash of both versions of every file under review, and of the flags that say how to read them. Nothing of the
//! machine or of the review's wording goes into it.

use polc_runtime::system::sha256;
use serde_json::{Value, json};

use crate::arguments::{LoadArgs, ScopeArgs};
use crate::disk::DiskError;
use crate::disk::snapshot::Snapshot;
use crate::loading::LoadedPolicy;

/// In hexadecimal digits. An author who writes both versions needs 2^88 tries for a collision, and with a short prefix
/// it fits the 50 characters of a label on GitHub.
const LENGTH: usize = 44;

#[derive(Default)]
pub struct Digest {
    parts: Vec<Value>,
}

impl Digest {
    pub fn add(&mut self, part: Value) {
        self.parts.push(part);
    }

    /// The text of each file, whether or not it is in a repository.
    pub fn add_policy(&mut self, policy: &LoadedPolicy) {
        let files = policy.resolution.sources.files.iter().filter(|file| !file.is_std);
        self.add(files.map(|file| sha256(&file.text)).collect());
    }

    /// A name on both sides: where it leads, whether that is executable, and every byte.
    pub fn add_file(&mut self, sides: &[Snapshot; 2], name: &str) -> Result<(), DiskError> {
        for side in sides {
            let is_executable = side.file(name).map(|file| file.is_executable);
            self.add(json!([name, side.resolve(name), is_executable, side.read_as_committed(name)?.map(sha256)]));
        }
        Ok(())
    }

    pub fn finish(mut self, scope: &ScopeArgs, input: &LoadArgs) -> String {
        self.add(json!([scope.task, scope.tool, input.set, input.from]));
        sha256(Value::from(self.parts).to_string())[..LENGTH].to_owned()
    }
}
