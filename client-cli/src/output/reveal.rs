//! Shows text on which the user is to decide, so that no character in it goes unseen.

/// Writes out each character that is invisible, reorders text, or passes for a space or a line
/// break, and that a shell or a compiler would take for something else.
///
/// Unlike [`super::clean`], this shows the carriage return of a CRLF: after a backslash, it ends a
/// command that seems to go on.
pub(crate) fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unseen(character) {
            shown += &format!("<U+{:04X}>", character as u32);
        } else {
            shown.push(super::line::visible_form(character).unwrap_or(character));
        }
    }
    shown
}

/// The C1 controls, Unicode's other spaces and separators, and the characters that it says to draw
/// as nothing. The two selectors of an emoji's form are too common and too harmless to count.
fn is_unseen(character: char) -> bool {
    matches!(
        character as u32,
        0x80..=0xA0
            | 0xAD
            | 0x34F
            | 0x61C
            | 0x115F..=0x1160
            | 0x1680
            | 0x17B4..=0x17B5
            | 0x180B..=0x180F
            | 0x2000..=0x200F
            | 0x2028..=0x202F
            | 0x205F..=0x206F
            | 0x2800
            | 0x3000
            | 0x3164
            | 0xFE00..=0xFE0D
            | 0xFEFF
            | 0xFFA0
            | 0xFFF0..=0xFFFB
            | 0x1BCA0..=0x1BCA3
            | 0x1D173..=0x1D17A
            | 0xE0000..=0xE0FFF
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_stays_unseen() {
        for (text, shown) in [
            ("café\t日本 ⚠️\n", "café\t日本 ⚠️\n"),
            ("echo \\\r\nrm x", "echo \\␍\nrm x"),
            ("\x1b[8mrm\x08\x7f", "␛[8mrm␈␡"),
            ("echo a\u{a0}#; rm x", "echo a<U+00A0>#; rm x"),
            ("\u{202e}a\u{200f}\u{200b}", "<U+202E>a<U+200F><U+200B>"),
            ("a\u{2028}\u{85}\u{e0041}", "a<U+2028><U+0085><U+E0041>"),
        ] {
            assert_eq!(super::reveal(text), shown);
        }
    }
}
