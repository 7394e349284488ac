//! A timeline while it is being built, and the moment that its next step is of.

use super::{addresses::shortener, places::Places};
use crate::{
    analysis::{objects::Locator, scene::Scene},
    code::Syntax,
    report::{
        timeline::{Card, HOLE, Id, Node, REGISTERS, Sentence, Table, Timeline, Track},
        wording::Wording,
    },
    run::Program,
};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// In a sentence's phrase, the next of its own parts.
pub(super) const PART: &str = "\0\0";

/// The hole of a phrase that the track of this number fills.
pub(super) fn hole(part: usize) -> String {
    format!("{HOLE}{part}{HOLE}")
}

/// The place of `thing` in `table`, where it is put if it is new.
pub(super) fn intern<T: Hash + Eq>(table: &mut Table<T>, thing: T) -> Id {
    table.insert_full(thing).0 as Id
}

/// One thread at one event.
#[derive(Clone, Copy)]
pub(super) struct Now<'a> {
    pub scene: &'a Scene,
    pub program: &'a Program,
    pub locator: &'a Locator<'a>,
    pub wording: Wording<'a>,
}

impl Now<'_> {
    /// Does `work` at the moment of `scene`.
    pub fn with<T>(scene: &Scene, program: &Program, work: impl FnOnce(Now<'_>) -> T) -> T {
        let (locator, shorten) = (Locator::in_scene(scene, program, &[]), shortener(scene));
        work(Now { scene, program, locator: &locator, wording: Wording::new(&shorten) })
    }
}

pub(super) struct Draft {
    pub timeline: Timeline,
    pub places: Places,
    sentences: FxHashMap<String, Id>,
    /// The cards that no frame has now, the last to be given up last.
    pub spare_cards: Vec<Id>,
}

impl Draft {
    pub fn new(mut timeline: Timeline, syntax: Syntax) -> Self {
        timeline.texts.extend(["", "·", "?"].map(Box::from));
        timeline.places.insert(Default::default());
        timeline.lists.insert(Vec::new());
        timeline.shapes.insert(Default::default());
        timeline.arrows.insert(Vec::new());
        timeline.nodes.push(Node::default());
        timeline.parts.resize_with(REGISTERS.len(), Track::default);
        Self { timeline, places: Places::new(syntax), sentences: FxHashMap::default(), spare_cards: Vec::new() }
    }

    /// The index that the next step will have. Every track is set for that.
    #[inline]
    pub fn step(&self) -> usize {
        self.timeline.steps.len()
    }

    pub fn text(&mut self, text: &str) -> Id {
        let texts = &mut self.timeline.texts;
        match text {
            "" => 0,
            _ => texts.get_index_of(text).unwrap_or_else(|| texts.insert_full(text.into()).0) as Id,
        }
    }

    /// The next step's sentence: `phrase`, with the texts `parts` for its [`PART`]s.
    pub fn say(&mut self, phrase: &str, parts: &[Id]) -> Id {
        let (step, Timeline { sentences, parts: tracks, .. }) = (self.step(), &mut self.timeline);
        let id = self.sentences.get(phrase).copied().unwrap_or_else(|| {
            sentences.push(Sentence { phrase: phrase.to_owned(), first: tracks.len() as Id });
            tracks.resize_with(tracks.len() + parts.len(), Track::default);
            *self.sentences.entry(phrase.to_owned()).or_insert(sentences.len() as Id - 1)
        });
        let own = &mut tracks[sentences[id as usize].first as usize..];
        own.iter_mut().zip(parts).for_each(|(track, &part)| track.set(step, part));
        id
    }

    /// The same for a sentence that seldom comes twice.
    pub fn say_once(&mut self, sentence: &str) -> Id {
        let text = self.text(sentence);
        self.say(PART, &[text])
    }

    pub fn new_card(&mut self) -> Id {
        self.timeline.cards.push(Card::default());
        self.timeline.cards.len() as Id - 1
    }

    pub fn card(&mut self, id: Id) -> &mut Card {
        &mut self.timeline.cards[id as usize]
    }

    /// Gives a card a shape whose cells have so many `parts`.
    pub fn reshape(&mut self, id: Id, shape: Id, parts: usize) {
        let (step, card) = (self.step(), self.card(id));
        card.shape.set(step, shape);
        card.parts.resize_with(card.parts.len().max(parts), Track::default);
    }

    /// Sets the cell that starts at a part: the text of its value, that of where it leads, and its arrows.
    #[inline]
    pub fn set_cell(&mut self, card: Id, cell: usize, content: [Id; 3]) {
        let (step, card) = (self.step(), self.card(card));
        card.parts[cell..].iter_mut().zip(content).for_each(|(track, id)| track.set(step, id));
    }
}
