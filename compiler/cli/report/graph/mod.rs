//! The dependency graph as a picture.

pub mod picture;
mod svg;
