//! Which of a database's options may be stored and shown.
//!
//! Free text is left out, whatever it is called. What is called like a secret is also masked by
//! value, because a server may repeat it in its log.

use std::sync::LazyLock;

use regex::Regex;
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
        if is_switch(&text) {
            return value.clone();
        }
        let is_secret = is_called_secret(path.rsplit('.').next().unwrap_or(path));
        let told = passwords_in(&text).chain(is_secret.then_some(text.as_str()));
        told.filter(|secret| secret.len() >= SHORTEST_SECRET).for_each(secrets::remember);
        let is_below = |option: &String| format!("{path}.").starts_with(&format!("{option}."));
        match value {
            Value::Number(_) if !is_secret => value.clone(),
            _ if is_secret || self.private_options.iter().any(is_below) => MASK.into(),
            Value::String(url) if is_url(url) && url.contains(['@', '?']) => public_url(url).into(),
            _ => secrets::mask(&text).into(),
        }
    }
}

fn is_called_secret(name: &str) -> bool {
    let name = name.to_lowercase().replace('_', "-");
    let endings =
        ["pass", "passwd", "password", "passphrase", "pwd", "secret", "token", "auth", "-key", "apikey"];
    endings.iter().any(|ending| name.ends_with(ending)) && !name.ends_with("per-key") || name == "pin"
}

/// The secrets that URLs, commands and configuration files give away by their form.
fn passwords_in(text: &str) -> impl Iterator<Item = &str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?i:pass|passwd|password|pwd|secret|api[-_]?key|masterauth)";
        // Neither a path, a flag, a shell's variable nor a template.
        let value = r#"["']?([^\s;&'"{}$/-][^\s;&'"{}$]*)"#;
        let forms = [
            // redis://:PASSWORD@host, and user:PASSWORD@tcp(host)
            r":([^\s:/@{}]+)@".to_owned(),
            // password=PASSWORD, and api-key: PASSWORD
            format!(r#"{name}"? ?[=:] ?{value}"#),
            // --password PASSWORD, and a line such as `requirepass PASSWORD`
            format!(r"(?m:^ *|--)[\w-]*{name} +{value}"),
        ];
        Regex::new(&forms.join("|")).expect("it is valid")
    });
    PATTERN.captures_iter(text).map(|found| found.extract::<1>().1[0]).filter(|value| !is_switch(value))
}

fn is_switch(text: &str) -> bool {
    ["on", "off", "yes", "no", "true", "false"].contains(&text.to_lowercase().as_str())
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
            "settings": { "sesame": "open-up", "pin": 1234, "size": 5, "fsync": "off", "list": ["a"], "quick": true },
            "settings-of-another-kind": "shown",
            "client": { "exec": "client.py open-up", "port": 1 },
            "from": "https://example.invalid/db.tar?signature=1",
        });
        let wanted = json!({
            "settings": { "sesame": MASK, "pin": MASK, "size": 5, "fsync": "off", "list": [MASK], "quick": true },
            "settings-of-another-kind": "shown",
            "client": { "exec": MASK, "port": 1 },
            "from": "https://example.invalid/db.tar",
        });
        assert_eq!(profile.public_options(&options), wanted);
    }

    #[test]
    fn a_file_or_a_command_gives_its_passwords_away_and_nothing_else() {
        let text = "requirepass a1\n  masterauth \"a2\"\nrun --db-password a3 --api-key=a4 {\"secret\": \"a5\"}
                    # the password must be long
                    password: {{ settings.password }} --password $WORD --pass --next password=/etc/word bypass=false";
        assert_eq!(Vec::from_iter(passwords_in(text)), ["a1", "a2", "a3", "a4", "a5"]);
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
