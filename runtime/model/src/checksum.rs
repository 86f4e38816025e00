//! The checksums by which a Git repository identifies a file.

use std::io::{self, Write};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

pub struct Checksum(Context);

impl Checksum {
    pub fn new_sha256() -> Checksum {
        Checksum(Context::new(&SHA256))
    }

    /// For a file of `size` bytes that is stored in Git itself.
    pub fn new_git_blob(size: u64) -> Checksum {
        let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        context.update(format!("blob {size}\0").as_bytes());
        Checksum(context)
    }

    pub fn into_hex(self) -> String {
        self.0.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Write for Checksum {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
