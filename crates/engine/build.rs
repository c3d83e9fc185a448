//! Builds the worker for the same target, for the extension to embed. `UFSECP_WORKER` names a file to embed instead.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=UFSECP_WORKER");
    let worker = env::var_os("UFSECP_WORKER").map_or_else(build_worker, |path| {
        println!("cargo::rerun-if-changed={}", path.display());
        std::path::absolute(path).expect("UFSECP_WORKER is a path")
    });
    println!("cargo::rustc-env=UFSECP_WORKER_IMAGE={}", worker.display());
}

/// Stable Cargo has no dependency on another package's executable, so a second Cargo builds it, in a folder of its own.
fn build_worker() -> PathBuf {
    println!("cargo::rerun-if-changed=../worker");
    println!("cargo::rerun-if-changed=../ipc");
    let variable = |name| env::var(name).expect("Cargo sets it");
    let target = variable("TARGET");
    // OUT_DIR is [<target>/]<profile>/build/<package>/out. Above those, one folder serves every profile and Clippy, and
    // all targets share its build scripts and macros.
    let out = PathBuf::from(variable("OUT_DIR"));
    let folder = out.ancestors().skip(4).find(|folder| !folder.ends_with(&target)).unwrap_or(&out).join("worker");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "ufsecp-worker", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_PROFILE_RELEASE_PANIC", "abort")
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "s")
        .status()
        .expect("Cargo starts");
    assert!(status.success(), "the worker did not build");
    let name = if target.contains("windows") { "ufsecp-worker.exe" } else { "ufsecp-worker" };
    folder.join(target).join("release").join(name)
}
