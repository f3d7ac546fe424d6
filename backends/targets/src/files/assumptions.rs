//! What every target for files assumes about the tree.

pub fn assumptions(has_tree: bool) -> Vec<String> {
    let links = if has_tree {
        "the files are as they were under `--root`: what is made or moved later is not held against any pattern"
    } else {
        "no path that the policy names passes a symbolic link, other than /bin, /sbin, /lib, /lib32, /lib64 and \
         /var/run; a granted one may open its target"
    };
    vec![links.to_owned(), "no granted file is also a restricted one, by a hard link or a bind mount".to_owned()]
}
