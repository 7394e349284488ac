//! The parsed files of one run, shared so that none is parsed twice.

use super::{Files, Image, ImageError};
use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
};

/// Opens images from one set of [`Files`], and remembers them.
pub struct Catalog {
    /// Where their bytes come from.
    pub files: Rc<Files>,
    images: RefCell<HashMap<PathBuf, Rc<Image>>>,
}

impl Catalog {
    /// An empty catalog.
    pub fn new(files: Rc<Files>) -> Rc<Self> {
        Rc::new(Self { files, images: RefCell::default() })
    }

    /// The image at `path`, parsed again only if the file has been replaced.
    pub fn image(&self, path: &Path) -> Result<Rc<Image>, ImageError> {
        let bytes = self.files.read(path)?;
        if let Some(known) = self.images.borrow().get(path).filter(|known| known.bytes.as_ptr() == bytes.as_ptr()) {
            return Ok(known.clone());
        }
        let image = Rc::new(Image::open(&self.files, path)?);
        self.images.borrow_mut().insert(path.to_owned(), image.clone());
        Ok(image)
    }
}
