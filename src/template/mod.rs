//! Jinja templates over a node and its peers.

mod scope;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use schemars::JsonSchema;
use serde::Deserialize;

pub use scope::{Scope, Variables};

use crate::options::Text;
use crate::os::{Node, quote};

/// A template whose syntax is right, and which names only variables that exist.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Text")]
pub struct Template(String);

impl TryFrom<Text> for Template {
    type Error = anyhow::Error;

    fn try_from(Text(source): Text) -> Result<Self> {
        let jinja = environment(false);
        let template = jinja.template_from_str(&source).map_err(|error| explain(&error, &source))?;
        for name in template.undeclared_variables(false) {
            let is_known =
                scope::NAMES.contains(&&*name) || jinja.globals().any(|(global, _)| global == name);
            ensure!(
                is_known || !source.contains(&format!("-{name}")),
                "a dash subtracts, and there is no variable `{name}`; write a setting like settings[\"a-b\"]"
            );
            ensure!(is_known, "there is no variable `{name}`; choose from {}", scope::NAMES.join(", "));
        }
        Ok(Self(source))
    }
}

impl Template {
    pub fn text(&self, scope: &Scope) -> Result<String> {
        self.render(scope, false).map_err(|error| explain(&error, &self.0))
    }

    /// For a shell, to which each value is one word unless it is marked `safe`.
    pub fn command(&self, scope: &Scope) -> Result<String> {
        self.render(scope, true).map_err(|error| explain(&error, &self.0))
    }

    /// Runs it on `node`. It may hold secrets, so progress and errors show only its `place`.
    pub async fn run(&self, place: &str, node: &Node, scope: &Scope, deadline: Duration) -> Result<String> {
        let command = self.command(scope).with_context(|| format!("{place}, on {}", node.name()))?;
        node.run_as(place, &command, deadline).await
    }

    /// Its text; but if it is a single `{{ expression }}`, the value of that, which may be a list or nothing.
    pub fn value(&self, scope: &Scope) -> Result<serde_json::Value> {
        let inside = self.0.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let Some(expression) = inside.filter(|inside| !inside.contains("}}")) else {
            return self.text(scope).map(Into::into);
        };
        let jinja = environment(false);
        let value = jinja.compile_expression(expression).and_then(|it| it.eval(Value::from(scope.0.clone())));
        Ok(serde_json::to_value(value.map_err(|error| explain(&error, &self.0))?)?)
    }

    /// Its text on made-up nodes. It fails only for what would be a mistake on any nodes, which
    /// `nodes[6]` is not.
    pub fn rehearse(&self, variables: &Variables) -> Result<Vec<String>> {
        use ErrorKind::*;
        let certain =
            [UnknownFilter, UnknownTest, UnknownFunction, UnknownMethod, TooManyArguments, MissingArgument];
        let on_node = |scope| match self.render(scope, false) {
            Ok(text) => Some(Ok(text)),
            Err(error) => certain.contains(&error.kind()).then(|| Err(explain(&error, &self.0))),
        };
        Scope::rehearsals(variables).iter().filter_map(on_node).collect()
    }

    fn render(&self, scope: &Scope, for_shell: bool) -> Result<String, Error> {
        environment(for_shell).render_str(&self.0, Value::from(scope.0.clone()))
    }
}

/// An expression such as `node.index < 3`, kept as a template that is empty unless it holds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Text")]
pub struct Condition(pub Template);

impl TryFrom<Text> for Condition {
    type Error = anyhow::Error;

    fn try_from(Text(expression): Text) -> Result<Self> {
        ensure!(!expression.contains("{{"), "write it without braces, such as `node.index < 3`");
        Text(format!("{{% if {expression} %}}yes{{% endif %}}")).try_into().map(Self)
    }
}

impl Condition {
    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        self.0.text(scope).map(|text| !text.is_empty())
    }
}

fn environment<'source>(for_shell: bool) -> Environment<'source> {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the usual syntax"));
    jinja.add_function("env", |name: &str| {
        // Of a kind that a rehearsal takes as certain. The name is not quoted, in case it is the secret itself.
        let unset = |_| Error::new(ErrorKind::MissingArgument, "the variable that `env` names is not set");
        crate::secrets::from_env(name).map_err(unset)
    });
    jinja.set_formatter(move |output, _, value| {
        let text = match value.kind() {
            // As it was written in YAML, not as Python would.
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::None => String::new(),
            // `{{ "--flag" if false }}` is no word at all.
            ValueKind::Undefined => return Ok(()),
            _ => value.to_string(),
        };
        // A value that needs no quotes gets none, so that it can also stand inside the user's own.
        let is_plain = |char: char| char.is_ascii_alphanumeric() || "%+,-./:=@_".contains(char);
        let needs_quotes = for_shell && !value.is_safe() && (text.is_empty() || !text.chars().all(is_plain));
        Ok(output.write_str(&if needs_quotes { quote(&text) } else { text })?)
    });
    jinja
}

fn explain(error: &Error, source: &str) -> anyhow::Error {
    let problem = match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => {
            "it asks for something that is not there, such as a node past the last"
        }
        (_, Some("unexpected end of comment")) => {
            "`{#` starts a comment; put the shell's between {% raw %} and {% endraw %}"
        }
        (_, Some(detail)) => detail,
        (kind, None) => &kind.to_string(),
    };
    match error.line().filter(|_| source.trim_end().contains('\n')) {
        Some(line) => anyhow!("line {line} of the template: {problem}"),
        None => anyhow!("{problem}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::scope::node;
    use super::*;

    fn template(source: &str) -> Template {
        Text(source.to_owned()).try_into().unwrap()
    }

    fn on_second_of_three(value: serde_json::Value) -> Scope {
        let nodes = [node(0, "a", "10.0.0.1"), node(1, "b", "10.0.0.2"), node(2, "c", "10.0.0.3")];
        Scope::of(
            &nodes,
            1,
            "chaos_0",
            &Variables { settings: [("x".to_owned(), value)].into(), ..Variables::default() },
        )
    }

    #[test]
    fn a_template_sees_its_node_and_the_others() {
        let scope = on_second_of_three(json!(false));
        for (source, wanted) in [
            ("{{ node.name }} {{ node.address }} {{ node.index }}\n", "b 10.0.0.2 1\n"),
            ("--join=\"{{ peers | map(attribute='address') | join(',') }}\"", "--join=\"10.0.0.1,10.0.0.3\""),
            ("{% for it in nodes %}{{ it }}{{ '=' if not loop.last }}{% endfor %}", "a=b=c"),
            ("{{ peers | join(' ') }} {{ peers | join(' ') | safe }}", "'a c' a c"),
            ("{% for key, value in settings | items %}--{{ key }}={{ value }}{% endfor %}", "--x=false"),
            ("{% if node != nodes[0] and node == nodes[1] %}{{ data }}{% endif %}", "/opt/chaos/data"),
        ] {
            assert_eq!(template(source).command(&scope).unwrap(), wanted);
        }
    }

    #[test]
    fn any_value_is_one_word_of_a_command_and_itself_in_a_file() {
        for value in ["", "a b", "it's", "$(echo no) `echo no` $HOME", "a\n\"b\"; *", "~", "é\\"] {
            let scope = on_second_of_three(json!(value));
            let command = template("printf '[%s]' {{ settings.x }}").command(&scope).unwrap();
            let printed = std::process::Command::new("sh").args(["-c", &command]).output().unwrap().stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("[{value}]"));
            assert_eq!(template("{{ settings.x }}").text(&scope).unwrap(), value);
        }
    }

    #[test]
    fn a_setting_may_be_absent_only_if_the_template_says_so() {
        let scope = on_second_of_three(json!([1]));
        assert_eq!(template("{{ settings.get('y', 2) }}{{ settings.get('y') }}").text(&scope).unwrap(), "2");
        assert_eq!(template("{{ settings.get('x') }}").value(&scope).unwrap(), json!([1]));
        assert!(template("{{ settings.y }}").value(&scope).is_err());
    }

    #[test]
    fn what_is_not_there_is_never_printed_as_nothing() {
        assert!(template("{{ nodes[6] }}").command(&on_second_of_three(json!(1))).is_err());
    }

    #[test]
    fn a_rehearsal_refuses_nothing_that_other_nodes_could_make_right() {
        for source in
            ["{{ nodes[6].name }}", "{{ (nodes | selectattr('name', 'eq', 'db3') | first).address }}"]
        {
            template(source).rehearse(&Variables::default()).unwrap();
            let error = template(source).text(&on_second_of_three(json!(1))).unwrap_err();
            assert!(error.to_string().contains("not there"), "{error}");
        }
    }
}
