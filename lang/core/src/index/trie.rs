//! A radix trie: items under keys of bytes, found by prefix.

/// The first node is the root. The nodes are kept in one list, so that no walk and no drop recurses.
pub(crate) struct Trie<T>(Vec<Node<T>>);

struct Node<T> {
    /// The bytes that this node's key has beyond its parent's.
    label: Box<[u8]>,
    items: Vec<T>,
    /// Sorted by the first byte of their labels.
    children: Vec<(u8, usize)>,
}

impl<T> Node<T> {
    fn new(label: &[u8]) -> Self {
        Self { label: label.into(), items: Vec::new(), children: Vec::new() }
    }

    fn child(&self, first: u8) -> Option<usize> {
        self.children.iter().find(|(byte, _)| *byte == first).map(|(_, child)| *child)
    }
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Trie<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, mut key: &[u8], item: T) {
        let (nodes, mut at) = (&mut self.0, 0);
        nodes.extend(nodes.is_empty().then(|| Node::new(&[])));
        while let Some(&first) = key.first() {
            let new = nodes.len();
            let child = nodes[at].child(first).unwrap_or_else(|| {
                nodes[at].children.push((first, new));
                nodes.push(Node::new(key));
                new
            });
            let shared = nodes[child].label.iter().zip(key).take_while(|(one, other)| one == other).count();
            if shared < nodes[child].label.len() {
                let mut lower = std::mem::replace(&mut nodes[child], Node::new(&key[..shared]));
                lower.label = lower.label[shared..].into();
                nodes[child].children.push((lower.label[0], new));
                nodes.push(lower);
            }
            (at, key) = (child, &key[shared..]);
        }
        nodes[at].items.push(item);
    }

    /// Adds the items whose key is a prefix of this key, and `with_longer` those whose key has this key as a prefix.
    pub fn collect(&self, mut key: &[u8], with_longer: bool, found: &mut Vec<T>) {
        let Some(mut node) = self.0.first() else { return };
        while let Some(rest) = key.strip_prefix(&*node.label).filter(|rest| !rest.is_empty() || !with_longer) {
            found.extend(&node.items);
            let Some(child) = rest.first().and_then(|first| node.child(*first)) else { return };
            (node, key) = (&self.0[child], rest);
        }
        let mut pending = Vec::from_iter((with_longer && node.label.starts_with(key)).then_some(node));
        while let Some(node) = pending.pop() {
            found.extend(&node.items);
            pending.extend(node.children.iter().map(|(_, child)| &self.0[*child]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Trie;

    #[test]
    fn it_finds_what_a_comparison_with_every_key_does() {
        let keys: Vec<Vec<u8>> = (1..64_u32).map(|number| format!("{number:b}")[1..].into()).collect();
        for step in [2, 5, 11] {
            let (mut trie, stored) =
                (Trie::default(), Vec::from_iter((0..20).map(|index| index * step % keys.len()).rev()));
            for index in stored.iter() {
                trie.insert(&keys[*index], *index);
            }
            for (key, with_longer) in keys.iter().flat_map(|key| [(key, false), (key, true)]) {
                let (mut found, mut expected) = (Vec::new(), stored.clone());
                trie.collect(key, with_longer, &mut found);
                expected.retain(|it| key.starts_with(&keys[*it]) || with_longer && keys[*it].starts_with(key));
                for indexes in [&mut found, &mut expected] {
                    indexes.sort_unstable();
                }
                assert_eq!(found, expected);
            }
        }
    }
}
