//! Which of a database's options may be stored and shown.
//!
//! Free text is left out, whatever it is called. What is called like a secret is also masked by
//! value, because a server may repeat it in its log.

use serde_json::Value;

use super::Profile;
use crate::os::{is_url, public_url};
use crate::secrets::{self, MASK};

/// A shorter value would be masked all over the logs, where it means something else.
const SHORTEST_SECRET: usize = 4;

impl Profile {
    /// The database's `options` as they may be stored and shown. The secrets that can be told among
    /// them are masked everywhere from now on.
    pub(crate) fn public_options(&self, options: &Value) -> Value {
        self.public_value("", options)
    }

    /// Like [`public_options`](Self::public_options), for the one at a dotted `path`.
    pub(crate) fn public_value(&self, path: &str, value: &Value) -> Value {
        let text = match value {
            Value::Null | Value::Bool(_) => return value.clone(),
            Value::Array(items) => return items.iter().map(|item| self.public_value(path, item)).collect(),
            Value::Object(fields) => {
                let public =
                    |key, value| self.public_value(format!("{path}.{key}").trim_start_matches('.'), value);
                return fields.iter().map(|(key, value)| (key.clone(), public(key, value))).collect();
            }
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
        };
        if ["on", "off", "yes", "no", "true", "false"].contains(&text.to_lowercase().as_str()) {
            return value.clone();
        }
        let is_secret = is_called_secret(path.rsplit('.').next().unwrap_or(path));
        let told = passwords_in(&text).chain(is_secret.then_some(text.as_str()));
        told.filter(|secret| secret.len() >= SHORTEST_SECRET).for_each(secrets::remember);
        let is_below = |option: &String| format!("{path}.").starts_with(&format!("{option}."));
        match value {
            _ if is_secret || self.private_options.iter().any(is_below) => MASK.into(),
            Value::String(url) if is_url(url) && url.contains(['@', '?']) => public_url(url).into(),
            Value::String(text) => secrets::mask(text).into(),
            number => number.clone(),
        }
    }
}

fn is_called_secret(name: &str) -> bool {
    let name = name.to_lowercase().replace('_', "-");
    let endings =
        ["pass", "passwd", "password", "passphrase", "pwd", "secret", "token", "auth", "-key", "apikey"];
    endings.iter().any(|ending| name.ends_with(ending)) && !name.ends_with("per-key")
}

/// As in `redis://:PASSWORD@host`, `user:PASSWORD@tcp(host)` and `host=a password=PASSWORD`.
fn passwords_in(text: &str) -> impl Iterator<Item = &str> {
    static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r#":([^\s:/@{}]+)@|(?i:password|pwd)=([^\s;&'"{}$]+)"#).expect("it is valid")
    });
    PATTERN.captures_iter(text).map(|found| found.extract::<1>().1[0])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn free_text_is_left_out_whatever_it_is_called() {
        let profile =
            Profile { private_options: vec!["settings".into(), "client.exec".into()], ..Profile::default() };
        let options = json!({
            "settings": { "sesame": "open-up", "pin": 1234, "fsync": "off", "list": ["a"], "quick": true },
            "settings-of-another-kind": "shown",
            "client": { "exec": "client.py open-up", "port": 1 },
            "from": "https://example.invalid/db.tar?signature=1",
        });
        let wanted = json!({
            "settings": { "sesame": MASK, "pin": MASK, "fsync": "off", "list": [MASK], "quick": true },
            "settings-of-another-kind": "shown",
            "client": { "exec": MASK, "port": 1 },
            "from": "https://example.invalid/db.tar",
        });
        assert_eq!(profile.public_options(&options), wanted);
    }

    #[test]
    fn what_can_be_told_for_a_secret_is_masked_in_logs_too() {
        let options = json!({
            "requirepass": "first-s3cret", "api-key": "second-s3cret", "url": "redis://:third-s3cret@host",
            "conninfo": "host=a password=fourth-s3cret", "mode": "no-s3cret",
        });
        let stored = Profile::default().public_options(&options);
        assert_eq!(stored["conninfo"], format!("host=a password={MASK}"));
        let log = "first-s3cret second-s3cret third-s3cret fourth-s3cret no-s3cret";
        assert_eq!(secrets::mask(log), format!("{MASK} {MASK} {MASK} {MASK} no-s3cret"));
    }
}
