//! The archive, the Debian package and the image's files, made of the tests' own weir.

use std::fs;

use super::WEIR;
use crate::support::binary::{Exit, Folder};
use crate::support::project;
use crate::support::services::skip;

impl Folder {
    fn shell(&self, script: &str) -> Exit {
        Exit::of(self.command("sh", &["-ec", script, project().to_str().unwrap(), WEIR]).spawn().unwrap())
    }
}

#[test]
fn each_package_runs_the_first_job_and_has_its_manual_completions_and_unit() {
    let folder = Folder::new();
    if folder.shell("command -v dpkg-shlibdeps").status != 0 {
        return skip("dpkg-dev is missing").unwrap_or_default();
    }
    let said = folder.shell(r#""$0/scripts/package" --out dist --binary "$1" --uncompressed"#).ok();
    assert_eq!(said.matches("runs the README's first job").count(), 2);
    let listed = folder.shell("dpkg-deb --contents dist/*.deb").ok();
    for path in [
        "bin/weir",
        "man1/weir.1.gz",
        "man1/weir-deploy-aws.1.gz",
        "completions/weir",
        "/_weir",
        "/weir@.service",
    ] {
        assert!(listed.contains(&format!("{path}\n")), "{path}");
    }
    assert!(folder.shell("dpkg-deb --field dist/*.deb Depends").ok().contains("libc6"));
}

/// The root has no other files, so this shows that the image needs none.
#[test]
fn the_images_files_are_all_that_weir_needs() {
    let folder = Folder::new();
    if folder.shell("chroot --userspec 65532:65532 / true").status != 0 {
        return eprintln!("skipped: only root can change the root");
    }
    folder.shell(r#""$0/packaging/image-root" "$1" root"#).ok();
    fs::write(folder.path("root/stack/in.json"), r#"{"t":"2026-01-31 12:00:00"}"#).unwrap();
    let job = "--timezone Europe/Oslo 'from /stack/in.json | select t = time(t)'";
    let printed = folder.shell(&format!("chroot --userspec 65532:65532 root /usr/bin/weir {job}")).ok();
    assert_eq!(printed, "{\"t\":\"2026-01-31T11:00:00Z\"}\n");
}
