//! Several files as one policy, merged as their tool would merge them.

use polc_lang::document::{Document, Loader, Location, Piece};
use polc_lang::source::FileId;
use polc_lang::text::quote;

use crate::disk::policies;
use crate::formats::Format;
use crate::formats::layers::{self, File};

/// Each layer is translated once for every other one.
const MOST_LAYERS: usize = 16;

struct Member {
    location: Location,
    bytes: Vec<u8>,
    /// If its tool merges such files. Others add up, as imports do.
    merged: Option<File>,
}

/// Serves the layers, of which the top one imports the others. What they import in turn comes from `inner`.
pub struct Layered<'l> {
    inner: &'l mut dyn Loader,
    members: Vec<Member>,
    format: Option<Format>,
}

impl<'l> Layered<'l> {
    /// `files` has the lowest precedence first, and ends with the policy's root.
    pub fn new(
        inner: &'l mut dyn Loader,
        files: Vec<(Location, Vec<u8>)>,
        format: Option<Format>,
    ) -> Result<Self, String> {
        if files.len() > MOST_LAYERS {
            return Err(format!("there are more than the limit of {MOST_LAYERS} layers"));
        }
        let mut members: Vec<Member> = Vec::new();
        for (location, bytes) in files {
            let merged = policies::file(&location.name, &bytes, format).filter(|file| file.format.tool().is_some());
            let member = Member { location, bytes, merged };
            for lower in &members {
                let names = || (quote(&lower.location.name), quote(&member.location.name));
                if lower.location.identity == member.location.identity {
                    return Err(format!("{} is given twice", names().1));
                }
                if let Some((one, other)) = lower.tool().zip(member.tool()).filter(|(one, other)| one != other) {
                    let (lower, upper) = names();
                    return Err(format!("{lower} is for {one} and {upper} for {other}, so no tool would layer them"));
                }
            }
            members.push(member);
        }
        Ok(Self { inner, members, format })
    }
}

impl Member {
    fn tool(&self) -> Option<&'static str> {
        self.merged.as_ref()?.format.tool()
    }
}

impl Loader for Layered<'_> {
    fn locate(&mut self, importer: &Location, path: &str) -> Result<Location, String> {
        self.inner.locate(importer, path)
    }

    fn read(&mut self, location: &Location, id: FileId) -> Result<Document, String> {
        let Some(own) = self.members.iter().position(|member| member.location.identity == location.identity) else {
            return self.inner.read(location, id);
        };
        let (lower, member) = (&self.members[..own], &self.members[own]);
        let mut document = if member.merged.is_some() {
            let files: Vec<&File> = self.members.iter().filter_map(|member| member.merged.as_ref()).collect();
            layers::read(&files, lower.iter().filter(|member| member.merged.is_some()).count(), id)
        } else {
            policies::document(&location.name, &member.bytes, self.format, id)
        };
        if id == FileId::ROOT {
            for (number, layer) in (1..).zip(lower) {
                // No file can be imported by this name, so it cannot hide an import that the root has written.
                let name = format!("layer://{number}");
                document.pieces.push(Piece::Implied { statements: format!("import {}", quote(&name)), origin: 0..0 });
                document.pinned_references.insert(name, layer.location.clone());
            }
        }
        Ok(document)
    }
}
