//! Takes a program's images as far towards a device as is possible without running its code.

use oxload_core::driver::cuda::Gpu;
use oxload_core::image::Target;
use oxload_core::openmp::{Hardware, check_image, choose_image};
use oxload_core::{Error, Result};
use oxload_jit::Llvm;

use super::program::Program;

/// Fails as the program's first use of `device` would.
pub fn load(program: &Program, device: &Hardware) -> Result<()> {
    let gpu = match *device {
        Hardware::Gpu(cuda, ordinal) => Some(Gpu::retain(cuda, ordinal)?),
        Hardware::Host => None,
    };
    for images in program.images_by_file().filter(|images| !images.is_empty()) {
        let image =
            choose_image(images.into_iter(), gpu.as_ref().and_then(|gpu| gpu.properties().sm))?;
        check_image(&image)?;
        match (&gpu, image.target()) {
            (Some(gpu), Target::Bitcode) => {
                let release = image.bitcode_release();
                Llvm::open(release, program.folder_of_libomp.as_deref())
                    .ok_or(Error::NoLibLlvm(release))?;
                gpu.load_assembler()?;
            }
            // SAFETY: it is the image that the user asked about, and its bounds were checked.
            (Some(gpu), _) => unsafe { gpu.try_loading(&image) }?,
            (None, _) => {}
        }
    }
    Ok(())
}
