//! What is added to a timeline after the second pass.

use super::{
    Builder, Origin,
    draft::{Now, intern},
    placement, sentences,
};
use crate::{
    analysis::scene::Phase,
    report::{
        log_end::LogEnd,
        timeline::{Action, Grain, Marker, Output, StepKind, Thread, Timeline, plan::Mark},
    },
};

/// For each step, the greatest number that it or an earlier one stands for.
fn numbers_reached(timeline: &Timeline) -> Vec<u64> {
    let mut reached = Vec::with_capacity(timeline.steps.len());
    let first = timeline.numbers.0.first().map_or(timeline.steps.len(), |[step, _]| *step as usize);
    for (steps, offset) in [(0..first, 0)].into_iter().chain(timeline.numbers.spans(timeline.steps.len())) {
        reached.extend(steps.map(|step| offset.wrapping_add(step as u64)));
    }
    timeline.gaps.iter().for_each(|gap| reached[gap.step] = gap.last);
    (1..reached.len()).for_each(|step| reached[step] = reached[step].max(reached[step - 1]));
    reached
}

/// Pins `mark` to its step, and makes every key stop there.
fn pin(timeline: &mut Timeline, Mark { seq, thread, is_mistake, text }: Mark) -> Marker {
    let nearest = timeline.step_of(seq);
    let is_own = |&step: &usize| [u64::from(thread), 0].contains(&timeline.thread.at(step));
    let step = (nearest..timeline.steps.len()).find(is_own).unwrap_or(nearest);
    let action = Action { grains: Grain::ALL, ..*timeline.action(step) };
    timeline.steps[step] = intern(&mut timeline.actions, action);
    Marker { step, is_mistake, text }
}

impl Builder {
    /// Adds the crash and the exit, if they came after the write log had ended.
    fn add_ending(&mut self) {
        self.left_out.get_or_insert(self.seen + 1);
        if let Some((scene, _)) =
            self.plan.ending.clone().filter(|(scene, _)| scene.seq >= self.seen || self.plan.exit.is_some())
        {
            self.close_gap(scene.seq + u64::from(!matches!(scene.phase, Phase::Interrupted(_))));
            self.memory.forget(&mut self.draft, None);
            let kind = if let Phase::Interrupted(_) = scene.phase { StepKind::Signal } else { StepKind::End };
            let program = std::mem::take(&mut self.plan.program);
            self.memory.frames.forget();
            Now::with(&scene, &program, |now| self.add_stop(now, kind));
        }
        match self.plan.exit {
            Some((seq, number, status)) => {
                self.close_gap(seq);
                let sentence = self.draft.say_once(&sentences::exit(status));
                self.push_sentence(
                    Origin { seq, thread: Thread { number, process: 1 }, depth: 0 },
                    StepKind::End,
                    sentence,
                );
            }
            None => self.close_gap(self.plan.events + 1),
        }
    }

    /// After the run.
    pub fn finish(mut self) -> Timeline {
        self.add_ending();
        self.nodes.finish(&mut self.draft);
        let (plan, mut timeline) = (self.plan, self.draft.timeline);
        timeline.threads = self.threads.into_iter().collect();
        let has = |kind| timeline.actions.iter().any(|action| action.kind == kind);
        let finer = [(Grain::Line, StepKind::Line), (Grain::Instruction, StepKind::Instruction)]
            .into_iter()
            .filter(|it| has(it.1));
        timeline.grains = [Grain::Call].into_iter().chain(finer.map(|(grain, _)| grain)).collect();

        // Ends that came after the last step are shown at that.
        let last = timeline.steps.len() - 1;
        timeline
            .nodes
            .iter_mut()
            .for_each(|node| (node.call, node.end) = (node.call.min(last), node.end.map(|end| end.min(last))));
        let depths = timeline.depth.spans(timeline.steps.len());
        let deepest = depths.rev().max_by_key(|(_, depth)| *depth).map_or(0..1, |(steps, _)| steps);
        timeline.deepest =
            deepest.clone().find(|&step| timeline.action(step).kind != StepKind::Instruction).unwrap_or(deepest.start);
        let first_call = (0..=last).find(|&step| timeline.action(step).kind != StepKind::Instruction).unwrap_or(0);
        timeline.start = timeline
            .crash
            .filter(|_| plan.opens_at_crash)
            .or(plan.start.map(|seq| timeline.step_of(seq)))
            .unwrap_or(first_call);

        let reached = numbers_reached(&timeline);
        let step_of = |seq| reached.partition_point(|&number| number < seq).min(last);
        timeline.output =
            plan.output.into_iter().map(|(seq, channel, text)| Output { step: step_of(seq), channel, text }).collect();
        let mut marks: Vec<_> = plan.marks.into_iter().map(|mark| pin(&mut timeline, mark)).collect();
        marks.sort_by_key(|mark| mark.step);
        timeline.marks = marks;

        if timeline.gaps.is_empty() {
            timeline.command = None;
        } else {
            let mut first_runs = plan.first_runs;
            first_runs.sort_by_key(|(_, seq)| *seq);
            for (line, seq) in first_runs {
                let file = self.draft.places.files.get(&line.file);
                if let Some(&file) = file {
                    timeline.files[file as usize].first_runs.push((line.number, seq));
                }
            }
            timeline.notices.push("Part of a longer run: ⋯ marks what is left out.".to_owned());
        }
        timeline.notices.extend(plan.log_end.map(LogEnd::sentence).into_iter().chain(plan.notices));
        placement::place_blocks(&mut timeline);
        timeline
    }
}
