//! The web page's files, which are built from `page/src`. They hold nothing of the node's, so they need no token.

use hyper::StatusCode;
use hyper::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use super::answer::{Answer, answer};

/// Only these files run or style the page, nothing turns text into markup, and it talks to the node alone.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn file(path: &str) -> Option<Answer> {
    let (media_type, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("../../page/static/index.html")),
        "/icon.svg" => ("image/svg+xml", include_str!("../../page/static/icon.svg")),
        "/page.js" => ("text/javascript; charset=utf-8", include_str!("../../page/dist/page.js")),
        "/page.css" => ("text/css; charset=utf-8", include_str!("../../page/dist/page.css")),
        "/licences.txt" => ("text/plain; charset=utf-8", include_str!("../../page/dist/licences.txt")),
        _ => return None,
    };
    let mut file = answer(StatusCode::OK, media_type, text);
    file.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Some(file)
}
