//! Classic BPF as seccomp runs it. It shares nothing with the compiler: it reads the bytes of `struct sock_filter`.

use polc_core::linux::Arch;

pub const ALLOW: u32 = 0x7fff_0000;
pub const KILL_PROCESS: u32 = 0x8000_0000;
pub const EPERM: u32 = errno(1);
pub const ENOSYS: u32 = errno(38);

pub const fn errno(number: u32) -> u32 {
    0x0005_0000 + number
}

/// `AUDIT_ARCH_*`: the ELF machine, with the flags for 64 bits and little-endian.
pub fn audit_arch(arch: Arch) -> u32 {
    0x8000_0000 | 0x4000_0000 | if arch == Arch::X86_64 { 62 } else { 183 }
}

pub struct Program(Vec<(u16, usize, usize, u32)>);

pub struct Run {
    pub action: u32,
    pub executed: usize,
    pub read_an_argument: bool,
}

impl Program {
    #[track_caller]
    pub fn new(bytes: &[u8]) -> Self {
        Self::loaded(bytes).expect("an instruction leaves the program")
    }

    /// As the kernel demands, every jump must land inside the program, whether or not a run can reach it.
    #[track_caller]
    pub fn loaded(bytes: &[u8]) -> Option<Self> {
        let (instructions, rest) = bytes.as_chunks::<8>();
        assert!(rest.is_empty() && (1..=4096).contains(&instructions.len()), "{} bytes", bytes.len());
        let decode = |&[c0, c1, yes, no, k0, k1, k2, k3]: &[u8; 8]| {
            (u16::from_le_bytes([c0, c1]), yes.into(), no.into(), u32::from_le_bytes([k0, k1, k2, k3]))
        };
        let program = Self(instructions.iter().map(decode).collect());
        let stays_inside = (1..).zip(&program.0).all(|(after, &(code, yes, no, k))| {
            let skipped = match code {
                0x05 => k as usize,
                _ if code & 7 == 5 => yes.max(no),
                _ => 0,
            };
            code == 0x06 || after + skipped < program.0.len()
        });
        stays_inside.then_some(program)
    }

    pub fn length(&self) -> usize {
        self.0.len()
    }

    pub fn long_jumps(&self) -> usize {
        self.0.iter().filter(|(code, ..)| *code == 0x05).count()
    }

    pub fn run(&self, audit_arch: u32, number: u32, arguments: [u64; 6]) -> Run {
        let mut data = vec![number, audit_arch, 0, 0];
        data.extend(arguments.iter().flat_map(|argument| [*argument as u32, (argument >> 32) as u32]));
        let (mut next, mut accumulator, mut executed, mut read_an_argument) = (0, 0, 0, false);
        loop {
            let (code, yes, no, k) = self.0[next];
            (next, executed) = (next + 1, executed + 1);
            let skip = |holds| if holds { yes } else { no };
            match code {
                0x20 if k % 4 == 0 => {
                    accumulator = data[k as usize / 4];
                    read_an_argument |= k >= 8;
                }
                0x54 => accumulator &= k,
                0x05 => next += k as usize,
                0x15 => next += skip(accumulator == k),
                0x25 => next += skip(accumulator > k),
                0x35 => next += skip(accumulator >= k),
                0x45 => next += skip(accumulator & k != 0),
                0x06 => return Run { action: k, executed, read_an_argument },
                _ => panic!("instruction {} has the code {code:#x} and the operand {k:#x}", next - 1),
            }
        }
    }
}
