//! Text that would be syntax in a target's format stays text, or the build refuses it by name.

mod consumers;
mod formats;
mod names;
