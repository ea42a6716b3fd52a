//! numpy's `default_rng(seed)`: PCG64, started from a SeedSequence.

const MULTIPLIER: u128 = 0x2360_ED05_1FC6_5DA4_4385_DF64_9FCC_F645;

pub(crate) struct Pcg64 {
    state: u128,
    increment: u128,
    /// The high half of the latest output, while it is unused.
    spare: Option<u32>,
}

/// SeedSequence's hash, whose constant moves on with each call.
fn hasher(mut constant: u32, factor: u32) -> impl FnMut(u32) -> u32 {
    move |value| {
        let value = value ^ constant;
        constant = constant.wrapping_mul(factor);
        fold(value.wrapping_mul(constant))
    }
}

fn fold(value: u32) -> u32 {
    value ^ value >> 16
}

impl Pcg64 {
    pub(crate) fn seeded(seed: u32) -> Self {
        let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
        let mut pool = [seed, 0, 0, 0].map(&mut hash);
        for source in 0..4 {
            for target in (0..4).filter(|&target| target != source) {
                let taken = hash(pool[source]).wrapping_mul(0x4973_f715);
                pool[target] = fold(pool[target].wrapping_mul(0xca01_f9dd).wrapping_sub(taken));
            }
        }
        let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
        let [start, stream] = [(); 2].map(|()| {
            let [a, b, c, d] = pool.map(|word| u128::from(hash(word)));
            b << 96 | a << 64 | d << 32 | c
        });
        let increment = stream << 1 | 1;
        let mut generator = Self {
            state: increment.wrapping_add(start),
            increment,
            spare: None,
        };
        generator.advance();
        generator
    }

    fn advance(&mut self) -> u64 {
        self.state = self
            .state
            .wrapping_mul(MULTIPLIER)
            .wrapping_add(self.increment);
        ((self.state >> 64 ^ self.state) as u64).rotate_right((self.state >> 122) as u32)
    }

    fn draw(&mut self) -> u32 {
        self.spare.take().unwrap_or_else(|| {
            let output = self.advance();
            self.spare = Some((output >> 32) as u32);
            output as u32
        })
    }

    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len() as u32).rev() {
            let partner = loop {
                let partner = self.draw() & u32::MAX >> last.leading_zeros();
                if partner <= last {
                    break partner;
                }
            };
            items.swap(last as usize, partner as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_outputs_are_numpys() {
        let mut generator = super::Pcg64::seeded(143_721_709);
        let outputs = [(); 2].map(|()| generator.advance());
        assert_eq!(
            outputs,
            [7_281_413_003_213_197_603, 3_546_683_983_916_541_675]
        );
    }
}
