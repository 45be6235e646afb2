use std::process::Command;

fn main() {
    let found = Command::new("pkg-config")
        .args(["--libs", "ketjit"])
        .output()
        .expect("pkg-config is missing");
    assert!(found.status.success(), "pkg-config cannot find ketjit");
    println!(
        "cargo:rustc-flags={}",
        String::from_utf8_lossy(&found.stdout).trim()
    );
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
}
