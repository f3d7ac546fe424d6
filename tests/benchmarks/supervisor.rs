//! Work on files under `polc run` with a denial inside a grant, beside the bare command and Sandlock with `--fs-deny`.
//!
//! The tree is this machine's C headers. Each time is that of the whole command, its start included.

use std::path::Path;
use std::process::Command;

use crate::timing::{in_turns, polc, timed};

const POLICY: &str = "import \"std/base\"\nimport \"std/protect\"\nallow read, write \".\"\nallow env \"TMPDIR\"\n";

const PROGRAM: &str = "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
    #include <sys/socket.h>\n#include <unistd.h>\n\
    static int order(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }\n\
    int main(int count, char **words) {\n  qsort(words, count, sizeof *words, order);\n\
    for (int i = 0; i < count; i++) puts(words[i]);\n}\n";

const WORK: [(&str, &str); 3] = [
    ("read", "grep -rc polc include >/dev/null; test $? = 1"),
    ("compile", "cc -O2 program.c -o program"),
    ("unpack", "mkdir unpacked && tar -xf include.tar -C unpacked --no-same-owner && rm -r unpacked"),
];

pub fn run(home: &Path) {
    let workspace = home.join("work");
    std::fs::create_dir(&workspace).unwrap();
    for (name, text) in [("policy.pol", POLICY), ("program.c", PROGRAM), (".env", "secret")] {
        std::fs::write(workspace.join(name), text).unwrap();
    }
    // Sandlock cannot unpack a symbolic link.
    let set_up =
        "cp -r /usr/include . && find include -type l -delete && tar -cf include.tar include && find include | wc -l";
    let entries = Command::new("sh").args(["-c", set_up]).current_dir(&workspace).output().unwrap().stdout;
    println!("{} entries", String::from_utf8_lossy(&entries).trim());

    let command = |side: usize, script: &str| {
        let mut command = match side {
            0 => Command::new("env"),
            1 => polc(home),
            _ => Command::new("sandlock"),
        };
        match side {
            0 => &mut command,
            1 => command.args(["run", "--quiet", "--"]),
            _ => (command.args("run -r /usr -r /lib -r /bin -r /etc -w /dev/null -w".split(' ')).arg(&workspace))
                .arg("--fs-deny")
                .arg(workspace.join(".env"))
                .arg("--"),
        };
        command.args(["sh", "-c", script]).current_dir(&workspace).env("TMPDIR", &workspace);
        command
    };
    for side in [1, 2] {
        timed(&mut command(side, "grep -q main program.c && ! grep -qs secret .env"));
    }
    for (name, script) in WORK {
        let [bare, own, peer] = in_turns(11, |side| timed(&mut command(side, script))).map(|seconds| seconds * 1e3);
        println!(
            "{name:<8} {own:.0} ms, bare {bare:.0} ms: ratio {:.2}; Sandlock {peer:.0} ms: ratio {:.2}",
            own / bare,
            own / peer
        );
    }
}
