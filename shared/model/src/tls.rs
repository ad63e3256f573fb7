//! Why a TLS handshake failed, in words of our own: the library's quote the other side's names.

use std::{error::Error, iter::successors};

/// A part of what rustls or a client says, and what that means.
const CAUSES: [(&str, &str); 8] = [
    ("fatal alert: CertificateRequired", "the server wants a client certificate"),
    (
        "fatal alert",
        "the server refused the handshake, as it does for a missing or untrusted client certificate",
    ),
    ("not valid for name", "the server's certificate is for another host name"),
    ("certificate expired", "the server's certificate has expired"),
    ("UnknownIssuer", "the server's certificate is not from a trusted authority"),
    ("invalid peer certificate", "the server's certificate is not valid, or not from a trusted authority"),
    ("does not offer it", "the server does not offer TLS"),
    ("does not support TLS", "the server does not offer TLS"),
];

/// `None` if `error` is not known to be a refusal by either side.
pub fn refusal(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let text: String = successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    CAUSES.iter().find(|(sign, _)| text.contains(sign)).map(|(_, cause)| *cause)
}
