//! Compiles the library's only C file.

const SOURCE: &str = "src/client/thread_exit.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|environment| environment == "gnu") {
        cc::Build::new().file(SOURCE).compile("thread_exit");
    }
}
