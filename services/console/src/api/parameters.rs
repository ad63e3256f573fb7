//! A query string, read so that each refusal names its parameter.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use slotkeep_model::observation::Time;

use super::Problem;

const DEFAULT_LIMIT: u16 = 200;
const MAX_LIMIT: u16 = 5000;

/// The parameters that have not been taken yet. One that is left blank, as a form sends it, is absent.
pub(super) struct Parameters(BTreeMap<String, String>);

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Query::<Vec<(String, String)>>(pairs) =
            Query::try_from_uri(&parts.uri).map_err(|rejection| Problem::invalid(rejection.body_text()))?;
        let mut given = BTreeMap::new();
        for (name, value) in pairs {
            if !value.trim().is_empty() && given.insert(name.clone(), value.trim().to_owned()).is_some() {
                return Err(Problem::invalid(format!("{name} is given twice")));
            }
        }
        Ok(Self(given))
    }
}

impl Parameters {
    /// `expected` completes "`name` must be".
    pub fn take_with<T>(
        &mut self,
        name: &str,
        expected: impl Display,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let refusal = || Problem::invalid(format!("{name} must be {expected}"));
        self.0.remove(name).map(|text| parse(&text).ok_or_else(refusal)).transpose()
    }

    pub fn take<T: FromStr>(&mut self, name: &str, expected: impl Display) -> Result<Option<T>, Problem> {
        self.take_with(name, expected, |text| text.parse().ok())
    }

    pub fn choice<T: FromStr + strum::VariantNames>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        self.take(name, format!("one of {}", T::VARIANTS.join(", ")))
    }

    pub fn address(&mut self, name: &str) -> Result<Option<slotkeep_model::Address>, Problem> {
        self.take(name, "a whole address: 32 bytes in base58")
    }

    pub fn time(&mut self, name: &str) -> Result<Option<Time>, Problem> {
        self.take_with(name, "a time such as 2026-12-01T14:30:00Z", |text| {
            Time::from_micros(text.parse::<jiff::Timestamp>().ok()?.as_microsecond())
        })
    }

    pub fn limit(&mut self) -> Result<u16, Problem> {
        let limit = self.take_with("limit", format!("a whole number from 1 to {MAX_LIMIT}"), |text| {
            text.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit))
        });
        Ok(limit?.unwrap_or(DEFAULT_LIMIT))
    }

    /// A misspelt filter that was ignored would give a wrong answer that looks right.
    pub fn finish(self) -> Result<(), Problem> {
        match self.0.keys().next() {
            Some(name) => Err(Problem::invalid(format!("{name} is not a parameter here"))),
            None => Ok(()),
        }
    }
}
