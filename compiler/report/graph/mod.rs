//! The dependency graph as a picture.

mod picture;
mod svg;
