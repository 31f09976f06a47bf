//! Bytes to borrowed views of device images.
