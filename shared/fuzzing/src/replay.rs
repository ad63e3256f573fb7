//! Any message gets an id that is one subject token, and an accepted request means the same in both forms.

use prost::Message;
use slotkeep_model::replay::{CampaignId, Mode, read_cancel, read_request};

pub(crate) fn check(input: &[u8]) {
    match read_request(input) {
        Ok((request, listed)) => {
            check_id(&request.id);
            if !listed.signatures().is_empty() {
                assert!(listed.signatures().is_sorted_by(|a, b| a < b));
                assert_eq!(request.mode, Mode::Signatures(listed.digest()));
            }
            let message = request.message();
            for form in [message.encode_to_vec(), serde_json::to_vec(&message).unwrap()] {
                assert_eq!(read_request(&form).unwrap().0, request);
            }
        }
        Err(rejection) => {
            check_id(&rejection.id);
            crate::check_message(&rejection.reason);
        }
    }
    match read_cancel(input) {
        Ok(id) => check_id(&id),
        Err(error) => crate::check_message(&error.message),
    }
}

fn check_id(id: &CampaignId) {
    let id = id.as_str();
    assert!(
        (1..=128).contains(&id.len()) && !id.contains(['.', '*', '>', ' ', '\t', '\r', '\n', '\0']),
        "{id:?}"
    );
}
