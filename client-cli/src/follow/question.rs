//! Puts approvals and questions to the user in plain lines, and turns what is typed into an answer.

use agentd_protocol::approval::{
    Approval, ApprovalAnswer, ApprovalKind, ApprovalRequested, Decision, PreviewPart,
};
use agentd_protocol::code;
use agentd_protocol::tool::ToolKind;
use anyhow::Result;

use crate::ctl::{Ctl, env};
use crate::exit::refusal;
use crate::output::style::{DIM, YELLOW};
use crate::output::{self, Line, human, reveal};
use crate::{ask, describe};

/// Returns all that a human needs to see to decide on a request.
pub(crate) fn details(request: &ApprovalRequested) -> Vec<Line> {
    let heading = |title: &str| Line::styled(YELLOW.bold(), format!("? {title}")).not_as_user();
    if request.kind == ApprovalKind::Question {
        let mut lines = vec![heading(&request.title)];
        for (number, choice) in (1..).zip(&request.choices) {
            lines.push(Line::from(format!("  {number}. {choice}")).not_as_user());
        }
        return lines;
    }

    let mut lines = vec![heading(&reveal(&request.title))];
    let is_in_title = |part: &PreviewPart| {
        let text = part.text.trim_end_matches('\n');
        request.preview_parts.len() == 1 && request.title.ends_with(text)
    };
    for part in request.preview_parts.iter().filter(|it| !is_in_title(it)) {
        for line in describe::preview(part) {
            lines.push(Line::from("  ").join(line));
        }
    }
    if !request.reason.is_empty() {
        lines.push(Line::styled(DIM, format!("  {}", reveal(&request.reason))));
    }
    if !request.always.is_empty() {
        let rules = reveal(&request.always.join(", "));
        lines.push(Line::styled(DIM, format!("  \"always\" saves: {rules}")));
    }
    if let Some(offer) = &request.for_session {
        let text = format!("  \"session\" allows {} in this session", offer.label);
        lines.push(Line::styled(DIM, text));
    }
    lines
}

/// Shows a request on the terminal, and asks until the user types an answer. The end of the input
/// denies the request.
pub(crate) async fn put(approval: Approval) -> Result<ApprovalAnswer> {
    let request = &approval.request;
    let lines = details(request);
    for line in &lines {
        line.note();
    }
    // The terminal's scrollback may be shorter than the request.
    if output::prompt_rows().is_some_and(|rows| lines.len() >= rows) {
        let count = human::count(lines.len(), "line");
        let id = human::id(request.approval_id.as_str());
        note!("That was {count}. `agentctl approval show {id} | less` pages through them.");
    }

    let permission_prompt = permission_prompt(request);
    let prompt = match request.kind {
        ApprovalKind::Question => "Your answer:",
        ApprovalKind::Plan => "Go ahead? /allow, /deny, or say what to change:",
        ApprovalKind::Changes => "Keep them? /allow or /deny:",
        ApprovalKind::Gate => "Go ahead? /allow, /deny, or say why not:",
        _ => &permission_prompt,
    };
    loop {
        let Some(typed) = ask::line(prompt).await? else {
            return Ok(ApprovalAnswer::new(&request.approval_id, Decision::Deny));
        };
        if typed.is_empty() {
            continue;
        }
        match read_line(request, &typed) {
            Some(answer) => return Ok(answer),
            None if !takes_words(request) => note!("Words decide nothing. Type /allow or /deny."),
            None => note!("Words approve nothing. To approve, type /allow."),
        }
    }
}

/// The prompt for a permission, which names only the answers that the request offers.
fn permission_prompt(request: &ApprovalRequested) -> String {
    let mut answers = vec!["/allow"];
    if !request.always.is_empty() {
        answers.push("/always");
    }
    if request.for_session.is_some() {
        answers.push("/session");
    }
    format!(
        "Allow? {}, /deny, or say what to do instead:",
        answers.join(", ")
    )
}

/// Interprets a line typed at a prompt. Returns `None` if the user must be asked again.
///
/// Only `/allow`, `/always` and `/session` approve. None is a word or the end of a word, so text
/// that was meant for something else cannot approve by accident.
fn read_line(request: &ApprovalRequested, typed: &str) -> Option<ApprovalAnswer> {
    let decision = match typed {
        _ if request.kind == ApprovalKind::Question => {
            return Some(answer_question(request, typed));
        }
        "/allow" => Decision::Allow,
        "/always" => Decision::Always,
        "/session" if request.for_session.is_some() => Decision::Session,
        "/deny" => Decision::Deny,
        // A slip such as `/alow` is no reason to deny.
        _ if typed.starts_with('/') && !typed.contains(char::is_whitespace) => return None,
        _ if !takes_words(request) => return None,
        _ => return reply_in_words(request, typed),
    };
    Some(ApprovalAnswer::new(&request.approval_id, decision))
}

/// Whether free text is a reply to the request. To deny a turn's changes takes them back, which
/// "looks good" must not do.
pub(crate) fn takes_words(request: &ApprovalRequested) -> bool {
    request.kind != ApprovalKind::Changes
}

/// Interprets free text: it answers a question, and denies any other request with the text as the
/// reason. Returns `None` for a bare "yes", which must not approve and was not meant to deny.
pub(crate) fn reply_in_words(request: &ApprovalRequested, typed: &str) -> Option<ApprovalAnswer> {
    if request.kind == ApprovalKind::Question {
        return Some(answer_question(request, typed));
    }
    let denial = ApprovalAnswer::new(&request.approval_id, Decision::Deny);
    match typed.to_lowercase().as_str() {
        "y" | "yes" | "ok" | "a" | "allow" | "always" | "session" => None,
        "n" | "no" => Some(denial),
        _ => Some(denial.message(typed.to_owned())),
    }
}

/// Answers a question with the choice whose number was typed, or else with the typed text.
pub(crate) fn answer_question(request: &ApprovalRequested, typed: &str) -> ApprovalAnswer {
    let choices = &request.choices;
    let numbered = typed
        .parse::<usize>()
        .ok()
        .and_then(|number| choices.get(number.checked_sub(1)?));
    // A choice that is itself a number wins over the choice at that position.
    let choice = choices.iter().find(|choice| *choice == typed).or(numbered);
    let text = choice.map_or(typed, String::as_str).to_owned();
    ApprovalAnswer::new(&request.approval_id, Decision::Allow).message(text)
}

/// Returns the denial to send when there is no terminal to ask on, and the reason to print.
pub(super) fn deny_unattended(request: &ApprovalRequested) -> (ApprovalAnswer, String) {
    let denial = ApprovalAnswer::new(&request.approval_id, Decision::Deny);
    let reason = match request.kind {
        // These denials carry no message, because a message would ask for another plan.
        ApprovalKind::Plan | ApprovalKind::Changes | ApprovalKind::Gate => {
            let reason =
                "There is no terminal to ask on. To answer later, run agentctl with --detach.";
            return (denial, reason.to_owned());
        }
        ApprovalKind::Question => "Nobody is there to answer. Go on with your best judgement; to \
                                   be asked, the user runs agentctl in a terminal or with \
                                   --detach."
            .to_owned(),
        // No rule would help, so the user should know what giving up the sandbox would permit.
        _ if request.always.is_empty() && !request.reason.is_empty() => format!(
            "This needs approval, and there is no terminal to ask on. To allow it, run agentctl \
             with {}. It asks because {}.",
            flags_that_allow(request),
            request.reason
        ),
        _ => format!(
            "This needs approval, and there is no terminal to ask on. To allow it, run agentctl \
             with {}.",
            flags_that_allow(request)
        ),
    };
    (denial.message(reason.clone()), reason)
}

/// Names the flags with which the call would run without asking, quoted for a shell.
fn flags_that_allow(request: &ApprovalRequested) -> String {
    if request.always.is_empty() {
        return "--mode bypassPermissions".to_owned();
    }
    let rules: Vec<String> = request
        .always
        .iter()
        .map(|rule| format!("--allow '{}'", rule.replace('\'', r"'\''")))
        .collect();
    let mode = match request.tool_kind {
        Some(ToolKind::Edit) => "acceptEdits",
        _ => "auto",
    };
    format!("{} or a wider --mode, such as {mode}", rules.join(" "))
}

/// Sends an answer to the daemon. It is not an error if another client answered first.
pub(crate) async fn send(ctl: &Ctl, answer: ApprovalAnswer) -> Result<()> {
    match ctl.call_with_retry(&answer.env(env())).await {
        Err(error) if !matches!(refusal(&error), Some(code::CONFLICT | code::NOT_FOUND)) => {
            Err(error)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_text_becomes_a_decision() {
        use ApprovalKind::{Permission, Question};
        for (kind, typed, decision, message) in [
            (Permission, "/allow", Decision::Allow, None),
            (Permission, "/always", Decision::Always, None),
            (Permission, "n", Decision::Deny, None),
            (
                Permission,
                "yes, but use make",
                Decision::Deny,
                Some("yes, but use make"),
            ),
            (Question, "1", Decision::Allow, Some("red")),
            (Question, "3", Decision::Allow, Some("3")),
            (Question, "0", Decision::Allow, Some("0")),
            (Question, "no", Decision::Allow, Some("no")),
        ] {
            let request = ApprovalRequested::new("a", kind, "c", "tool", (), "?");
            let request = request.choices(["red", "3", "blue"].map(String::from));
            let answer = read_line(&request, typed).unwrap();
            assert_eq!(
                (answer.decision, answer.message.as_deref()),
                (decision, message),
                "{typed}"
            );
        }
    }
}
