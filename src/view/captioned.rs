//! The frames of one moment as a figure or a Markdown handout has them: under two captions, and fit to be shared.

use super::privacy::PrivateFolders;
use crate::{
    analysis::{landmarks::Reason, layout::Layout, scene::Scene},
    report::{
        events::title,
        log_end::LogEnd,
        sheet::{Handout, Sheet, caption},
        wording::Wording,
    },
    run::About,
};

const LABEL_COLUMNS: usize = 48;

pub struct Captioned {
    /// The program's.
    pub name: String,
    /// Which moment it is.
    pub moment: String,
    /// The program, its build, and how addresses are spelled.
    pub origin: String,
    pub sheet: Sheet,
    pub log_end: Option<LogEnd>,
}

impl Captioned {
    /// The scene was chosen for a reason, or by the user.
    pub fn new(
        (about, log_end): (&About, Option<LogEnd>),
        (scene, reason): (&Scene, Option<Reason>),
        layout: &Layout,
        handout: Handout,
        folders: &PrivateFolders,
    ) -> Self {
        let mut sheet = Sheet::new(layout, handout, LABEL_COLUMNS);
        folders.hide_in(sheet.texts_mut());
        let wording = Wording { shorten: &|word| sheet.addresses.shorten(word), blank: handout.blank };
        let moment = folders.hide(&caption(scene, about.detail, reason, wording)).into_owned();
        let origin = format!("{} · {}", title(about), sheet.addresses.legend());
        Self { name: about.name.clone(), moment, origin, sheet, log_end }
    }
}
