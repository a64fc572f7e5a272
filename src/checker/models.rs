use std::sync::Arc;

use indexmap::IndexMap;

use super::{
    Budget, Exhausted, Judgement, Model, Settings, admission, doubts, isolation, linear, stream, tally,
};
use crate::history::{Error, History};

/// A way to judge a history.
pub trait Checker: Send + Sync {
    /// Fails only if the history or the settings do not suit this checker; see
    /// [`Op::reject`](crate::history::Op::reject). When the budget runs out, the verdict is `unknown`.
    fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error>;

    /// Whether it may be given a history that [lacks real time](History::lacks_real_time) or
    /// [the order of processes](History::lacks_process_order). It must then refuse what needs those itself.
    fn accepts_unordered(&self) -> bool {
        false
    }
}

/// The checkers, by the names that `--model` takes. The default holds the built-in ones.
#[derive(Clone)]
pub struct Models(IndexMap<String, (String, Arc<dyn Checker>)>);

impl Default for Models {
    fn default() -> Self {
        let mut models = Self(IndexMap::new());
        linear::register(&mut models);
        tally::register(&mut models);
        isolation::register(&mut models);
        stream::register(&mut models);
        models
    }
}

impl Models {
    /// Registers `checker` with a description of one line, in place of any other of that name.
    pub fn add(&mut self, name: &str, description: &str, checker: impl Checker + 'static) -> &mut Self {
        self.0.insert(name.to_owned(), (description.to_owned(), Arc::new(checker)));
        self
    }

    /// Registers a checker of linearizability for `model`.
    pub fn add_model(&mut self, name: &str, description: &str, model: impl Model) -> &mut Self {
        self.add(name, description, linear::checker(model))
    }

    /// Each name with its description.
    pub fn list(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, (description, _))| (name.as_str(), description.as_str()))
    }

    /// Judges `history` by the model that `settings` names, from their initial state or else the history's.
    ///
    /// A pass becomes `unknown` if the history tested too little: if nothing succeeded, or a kind of
    /// operation never did, a fault did not take hold, the run noted a doubt, or the final reads are missing.
    pub fn check(&self, history: &History, settings: &Settings, budget: &Budget) -> Result<Judgement, Error> {
        let initial = settings.initial.as_ref().or(history.initial()).cloned();
        let settings = &Settings { initial, ..settings.clone() };
        let checker = self.get(&settings.model)?;
        admission::check_values(history)?;
        if !checker.accepts_unordered() {
            admission::check_order(history, &settings.model)?;
        }
        let mut judgement = checker.check(history, settings, budget)?;
        doubts::apply(history, settings, &mut judgement);
        Ok(judgement)
    }

    /// Judges what reading a file has given. One that did not fit in memory is `unknown`, with no history.
    pub(crate) fn check_read(
        &self,
        read: Result<History, Error>,
        settings: &Settings,
        budget: &Budget,
    ) -> Result<(History, Judgement), Error> {
        match read {
            Err(Error::TooLarge { line }) => {
                let limit = Exhausted::Memory(budget.memory());
                Ok((
                    History::default(),
                    Judgement::unknown(format!("Reading stopped at line {line}: {limit}.")),
                ))
            }
            Err(error) => Err(error),
            Ok(history) => self.check(&history, settings, budget).map(|judgement| (history, judgement)),
        }
    }

    pub(crate) fn get(&self, name: &str) -> Result<&dyn Checker, Error> {
        let (_, checker) = self.0.get(name).ok_or_else(|| {
            let names = self.list().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
            Error::Settings(match name {
                "" => format!("name a model with --model: {names}"),
                _ => format!("there is no model `{name}`; choose one of {names}"),
            })
        })?;
        Ok(&**checker)
    }
}
