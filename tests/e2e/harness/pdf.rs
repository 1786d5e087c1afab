//! Writes small PDFs.

/// A PDF with one page for each content stream. Its form `/Loop` draws itself.
pub(crate) fn pdf(pages: &[&str]) -> String {
    let stream = |keys: &str, text: &str| {
        format!(
            "<<{keys}/Length {}>>\nstream\n{text}\nendstream",
            text.len()
        )
    };
    let kids: String = (0..pages.len())
        .map(|it| format!("{} 0 R ", 8 + 2 * it))
        .collect();
    let resources = "/Resources<</Font<</F 3 0 R/Wide 5 0 R>>/XObject<</Loop 4 0 R>>>>";
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!(
            "<</Type/Pages/Count {}/Kids[{kids}]/MediaBox[0 0 600 800]{resources}>>",
            pages.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".to_owned(),
        stream("/Subtype/Form/BBox[0 0 9 9]", "/Loop Do"),
        "<</Type/Font/Subtype/Type0/BaseFont/W/Encoding/Identity-H/DescendantFonts[6 0 R]/ToUnicode 7 0 R>>".to_owned(),
        "<</Type/Font/Subtype/CIDFontType2/CIDSystemInfo<<>>/FontDescriptor<<>>/DW 0/W[1 2 500]>>".to_owned(),
        stream("", "2 beginbfchar\n<0001> <006f>\n<0002> <006b>\nendbfchar\n"),
    ];
    for content in pages {
        let next = objects.len() + 2;
        objects.push(format!("<</Type/Page/Parent 2 0 R/Contents {next} 0 R>>"));
        objects.push(stream("", content));
    }

    let mut file = "%PDF-1.4\n".to_owned();
    let size = objects.len() + 1;
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let start = file.len();
    format!("{file}{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n")
}
