//! Which devices a program can use, and which of its images each one gets.

use super::DeviceImage;
use crate::backend::cuda::Cuda;
use crate::image::{Image, Target, best_for};
use crate::storage::{Heap, List};
use crate::{Error, Result};

/// As many as LLVM offers, so that programs for several devices can be tried without them.
const HOST_DEVICES: usize = 4;

/// A device that has not been opened.
#[derive(Clone, Debug)]
pub enum Hardware {
    /// The GPU with this ordinal.
    Gpu(&'static Cuda, usize),
    /// A host device.
    Host,
}

/// The image for a GPU of this `sm`, or with `None` for the host device; or the likeliest reason
/// that there is none.
pub fn choose_image<'a>(
    images: impl Iterator<Item = &'a DeviceImage> + Clone,
    sm: Option<u16>,
) -> Result<Image<'a>> {
    choose_parsed(images.flat_map(DeviceImage::parse_all), sm)
}

pub(crate) fn choose_parsed<'a>(
    parsed: impl Iterator<Item = Result<Image<'a>>> + Clone,
    sm: Option<u16>,
) -> Result<Image<'a>> {
    let mut valid = parsed.clone().flatten();
    let chosen = match sm {
        Some(sm) => best_for(valid, sm),
        None => valid.find(|image| image.target() == Target::Host),
    };
    chosen.ok_or_else(|| {
        let mut reasons =
            parsed.filter_map(|image| match (image.map(|image| image.target()), sm) {
                (Err(error), _) => Some(error),
                (Ok(Target::Cubin(arch)), Some(gpu)) => {
                    Some(Error::NoFittingImage { gpu, built_for: Some(arch) })
                }
                (Ok(Target::Bitcode), _) => Some(Error::NeedsJit),
                _ => None,
            });
        let nothing =
            sm.map_or(Error::NoImage, |gpu| Error::NoFittingImage { gpu, built_for: None });
        reasons.next().unwrap_or(nothing)
    })
}

/// The GPUs that one of the images is a cubin for; failing that, the host devices. The driver
/// is started only if there is a cubin.
///
/// Second comes why the GPUs were passed over, if the host devices stand in for them.
pub fn discover<'a>(
    heap: Heap,
    images: impl Iterator<Item = Result<Image<'a>>> + Clone,
    start_cuda: impl FnOnce() -> Result<&'static Cuda>,
) -> Result<(List<Hardware>, Option<Error>)> {
    let has_cubin =
        images.clone().flatten().any(|image| matches!(image.target(), Target::Cubin(_)));
    let mut no_gpu = None;
    if has_cubin {
        match start_cuda().and_then(|cuda| fitting_gpus(heap, cuda, images.clone())) {
            Ok(gpus) => return Ok((gpus, None)),
            Err(error) => no_gpu = Some(error),
        }
    }
    choose_parsed(images, None).map_err(|error| no_gpu.unwrap_or(error))?;
    let mut hosts = List::new(heap, HOST_DEVICES)?;
    for _ in 0..HOST_DEVICES {
        hosts.push(Hardware::Host)?;
    }
    Ok((hosts, no_gpu))
}

fn fitting_gpus<'a>(
    heap: Heap,
    cuda: &'static Cuda,
    images: impl Iterator<Item = Result<Image<'a>>> + Clone,
) -> Result<List<Hardware>> {
    let count = cuda.device_count()?;
    let (mut gpus, mut misfit) = (List::new(heap, count)?, Error::NoGpu);
    for ordinal in 0..count {
        match choose_parsed(images.clone(), cuda.properties(ordinal)?.sm) {
            Ok(_) => _ = gpus.push(Hardware::Gpu(cuda, ordinal))?,
            Err(error) => misfit = error,
        }
    }
    if gpus.is_empty() { Err(misfit) } else { Ok(gpus) }
}
