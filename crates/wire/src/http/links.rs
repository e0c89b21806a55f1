//! The `Link` header of RFC 8288.

use reqwest::header::{HeaderMap, LINK};

/// The target of the link whose relation is `next`.
pub fn next(headers: &HeaderMap) -> Option<&str> {
    headers.get_all(LINK).iter().filter_map(|value| std::str::from_utf8(value.as_bytes()).ok()).find_map(
        |mut rest| {
            loop {
                let (target, after) = rest.split_once('<')?.1.split_once('>')?;
                let parameters = outside_quotes(after, ',').next()?;
                if outside_quotes(parameters, ';').any(is_next) {
                    return Some(target);
                }
                rest = &after[parameters.len()..];
            }
        },
    )
}

fn is_next(parameter: &str) -> bool {
    parameter.split_once('=').is_some_and(|(name, value)| {
        name.trim().eq_ignore_ascii_case("rel")
            && value.split([' ', '"']).any(|relation| relation.eq_ignore_ascii_case("next"))
    })
}

fn outside_quotes(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.split(move |letter| {
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        letter == separator && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_among_others() {
        for (header, expected) in [
            (r#"</1>; rel="prev", </3?a=1,2>; rel="next""#, Some("/3?a=1,2")),
            (r#"</1>; title="a, <b>; rel=next"; rel=first, </2>; REL=Next"#, Some("/2")),
            (r#"</2>; rel="last next""#, Some("/2")),
            (r#"</2>; rel="nextish", <broken"#, None),
        ] {
            assert_eq!(next(&HeaderMap::from_iter([(LINK, header.parse().unwrap())])), expected, "{header}");
        }
    }
}
