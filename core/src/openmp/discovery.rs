//! Which devices a program can use, and which of its images each one gets.

use crate::base::storage::{Heap, List};
use crate::driver::cuda::Cuda;
use crate::image::{Image, Target, best_for};
use crate::{Error, Result};

/// As many as LLVM offers, so that multi-device programs can be tested without GPUs.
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
/// that there is none. Bitcode serves a GPU that no cubin fits.
pub fn choose_image<'a>(
    images: impl Iterator<Item = Result<Image<'a>>> + Clone,
    sm: Option<u16>,
) -> Result<Image<'a>> {
    choose_parsed(images.clone(), sm).or_else(|reason| {
        sm.and_then(|_| images.flatten().find(Image::is_nvptx_bitcode)).ok_or(reason)
    })
}

/// As [`choose_image`], for a caller that cannot compile bitcode.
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

/// Whether any image is for an NVIDIA GPU. Only then is the driver started.
pub fn wants_gpu<'a>(images: impl Iterator<Item = Result<Image<'a>>>) -> bool {
    images.flatten().any(|image| image.cubin().is_some() || image.is_nvptx_bitcode())
}

/// The GPUs that one of the images fits; failing that, the host devices. `cuda` is the started
/// driver, if the images [want a GPU](wants_gpu).
///
/// The second result is why no GPU was usable, if the host devices replace them.
pub fn discover<'a>(
    heap: Heap,
    images: impl Iterator<Item = Result<Image<'a>>> + Clone,
    cuda: Option<Result<&'static Cuda>>,
) -> Result<(List<Hardware>, Option<Error>)> {
    let no_gpu = match cuda.map(|cuda| fitting_gpus(heap, cuda?, images.clone())) {
        Some(Ok(gpus)) => return Ok((gpus, None)),
        Some(Err(error)) => Some(error),
        None => None,
    };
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
        match choose_image(images.clone(), cuda.properties(ordinal)?.sm) {
            Ok(_) => _ = gpus.push(Hardware::Gpu(cuda, ordinal))?,
            Err(error) => misfit = error,
        }
    }
    if gpus.is_empty() { Err(misfit) } else { Ok(gpus) }
}
