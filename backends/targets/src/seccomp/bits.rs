//! The values that a mask lets through, numbered in order. `x & 0b1010` is one of 0, 2, 8 and 10, whose ranks are 0 to
//! 3. Ranks skip the impossible values, so two ranges with only impossible values between them become adjacent.

/// How many of the mask's values are less than `bound`.
pub fn rank(bound: u128, mask: u64) -> u128 {
    let mask = u128::from(mask);
    let (mut rank, mut rest) = (0, bound);
    while let Some(position) = rest.checked_ilog2() {
        let bit = 1 << position;
        // The values that agree with the bound above this bit and have it clear.
        rank += 1 << (mask & (bit - 1)).count_ones();
        if mask & bit == 0 {
            break;
        }
        rest ^= bit;
    }
    rank
}

/// The mask's value of this rank.
pub fn value(rank: u64, mask: u32) -> u32 {
    let positions = (0..u32::BITS).filter(|position| mask >> position & 1 == 1);
    positions.enumerate().map(|(index, position)| ((rank >> index & 1) as u32) << position).sum()
}

/// The ranks from `first` to `last` as disjoint tests `x & mask == value`, in the form `(mask, value)`.
pub fn blocks(mut first: u64, last: u64, mask: u32) -> impl Iterator<Item = (u32, u32)> {
    std::iter::from_fn(move || {
        let size = 1 << (last + 1 - first).checked_ilog2()?.min(first.trailing_zeros());
        let block = (mask & !value(size - 1, mask), value(first, mask));
        first += size;
        Some(block)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_counting_for_every_small_mask() {
        for mask in 0..32_u32 {
            let values: Vec<u32> = (0..32).filter(|x| x & !mask == 0).collect();
            for bound in 0..70 {
                assert_eq!(rank(bound.into(), mask.into()), values.iter().filter(|x| **x < bound).count() as u128);
            }
            for (first, low) in (0..).zip(&values) {
                assert_eq!(value(first, mask), *low);
                for (last, high) in (0..).zip(&values).skip(first as usize) {
                    for x in 0..64 {
                        let matches = blocks(first, last, mask).filter(|(mask, value)| x & mask == *value).count();
                        assert_eq!(matches, usize::from((*low..=*high).contains(&(x & mask))));
                    }
                }
            }
        }
    }
}
