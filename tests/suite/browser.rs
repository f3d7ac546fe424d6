//! Pages in a real browser.

use crate::support::{Scratch, is_root, run};

/// The page as Chromium has parsed it, after any script has had its chance.
pub fn rendered(scratch: &Scratch, page: &str) -> String {
    scratch.write("page.html", page);
    let mut browser = scratch.command("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    browser.arg("--host-resolver-rules=MAP * ~NOTFOUND").args(is_root().then_some("--no-sandbox"));
    run(browser
        .arg(format!("--user-data-dir={}", scratch.path("profile")))
        .args(["--dump-dom", &format!("file://{}", scratch.path("page.html"))]))
    .success()
    .stdout
}
