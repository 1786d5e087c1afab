//! What the model is told of skills: a bounded list in the system text, and later a notice of each
//! new one.

use agentd_core::SkillList;
use agentd_text::headline;

use crate::context::Passage;
use crate::extensions::skills::Skill;

/// The name of the list's section in the system text.
pub(super) const SECTION: &str = "skills";
const SECTION_HEADING: &str =
    "Skills. When one fits the task, call load_skill with its name before you start:";
const ANNOUNCEMENT_HEADING: &str =
    "These skills are new. When one fits the task, load it with the tool load_skill:";
/// The last line of a list that does not fit even without descriptions.
const AND_MORE: &str = "\n- and more, which load_skill lists when it is given an unknown name";
/// The most that a list takes, however large the model's window is.
const MAX_LIST_BYTES: usize = 16 << 10;
/// The lengths of a description that are tried in turn, until the list fits.
const DESCRIPTION_BYTES: [usize; 5] = [1024, 400, 200, 80, 0];

/// The list for the system text, in at most `bytes`.
pub(super) fn section(skills: &[&Skill], bytes: usize) -> Option<Passage> {
    list(SECTION_HEADING, skills, bytes)
}

/// The notice of skills that the model does not know yet, in at most `bytes`. They cannot join the
/// system text, which stays fixed so that caches hit.
pub(super) fn announcement(skills: &[&Skill], bytes: usize) -> Option<Passage> {
    list(ANNOUNCEMENT_HEADING, skills, bytes)
}

fn list(heading: &str, skills: &[&Skill], bytes: usize) -> Option<Passage> {
    if skills.is_empty() {
        return None;
    }
    let bytes = bytes.min(MAX_LIST_BYTES);

    let mut text = String::new();
    for length in DESCRIPTION_BYTES {
        text = heading.to_owned();
        for skill in skills {
            let description = headline(&describe(skill), length);
            text += &format!("\n- {}: {description}", skill.about.name);
        }
        if text.len() <= bytes {
            let names = skills.iter().map(|skill| skill.about.name.clone());
            return Some(Passage {
                text,
                skills: Some(SkillList::Named(names.collect())),
            });
        }
    }

    let end = text.floor_char_boundary(bytes.saturating_sub(AND_MORE.len()));
    let whole_lines = text[..end]
        .rsplit_once('\n')
        .map_or(heading, |(lines, _)| lines);
    Some(Passage {
        text: format!("{whole_lines}{AND_MORE}"),
        skills: Some(SkillList::Cut),
    })
}

/// The paths come first, because a description is cut from its end.
fn describe(skill: &Skill) -> String {
    let description = &skill.about.description;
    if skill.paths.is_empty() {
        return description.clone();
    }
    format!("Only for work on {}. {description}", skill.paths.join(", "))
}
