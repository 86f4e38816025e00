//! Sets how the addon finds the shared library at run time. `make` passes its link-time directory.

fn main() {
    // The library is in the parent directory in a build, and in the grandparent once installed.
    println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/..:$ORIGIN/../..");
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
