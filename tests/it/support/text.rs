//! Reading a report that is for people.

/// Its words, with one space between each two, wherever its lines break and its columns lie.
pub fn words(report: &str) -> String {
    report.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same for the text in a figure.
pub fn words_in_svg(figure: &str) -> String {
    let texts: Vec<_> = figure.split('<').filter_map(|element| Some(element.split_once('>')?.1)).collect();
    words(&texts.join(" "))
}
