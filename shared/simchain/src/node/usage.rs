//! What clients have used of a node's rate limits and quota.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::provider::LimitRefusal;
use crate::{Method, Settings};

/// At most `amount` in any `window`.
#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    pub metered: Metered,
    pub amount: usize,
    pub window: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metered {
    /// Each call of a batch counts.
    Calls,
    CallsOfMethod,
    /// Calls are refused once the replies have reached the amount.
    ReplyBytes,
}

#[derive(Default)]
pub struct Usage {
    pub billed_credits: u64,
    calls: VecDeque<(Instant, Method)>,
    replies: VecDeque<(Instant, usize)>,
}

impl Usage {
    /// Counts one request with calls to `methods`. A refused request uses nothing.
    pub fn admit(&mut self, settings: &Settings, methods: &[Method]) -> Result<(), LimitRefusal> {
        let provider = settings.provider;
        let credits: u64 = methods.iter().map(|method| provider.get_call_credits(*method)).sum();
        if settings.quota_credits.is_some_and(|quota| self.billed_credits + credits > quota) {
            return Err(provider.get_quota_refusal());
        }
        let per_second = settings.calls_per_second.map(|amount| RateLimit {
            metered: Metered::Calls,
            amount,
            window: Duration::from_secs(1),
        });
        let limits = || settings.rate_limits.iter().chain(&per_second);
        let longest_window = limits().map(|limit| limit.window).max().unwrap_or_default();
        while self.calls.pop_front_if(|(at, _)| at.elapsed() >= longest_window).is_some() {}
        while self.replies.pop_front_if(|(at, _)| at.elapsed() >= longest_window).is_some() {}
        if limits().any(|limit| self.exceeds(limit, methods)) {
            return Err(provider.get_rate_refusal());
        }
        self.billed_credits += credits;
        self.calls.extend(methods.iter().map(|method| (Instant::now(), *method)));
        Ok(())
    }

    pub fn record_reply(&mut self, byte_count: usize) {
        self.replies.push_back((Instant::now(), byte_count));
    }

    fn exceeds(&self, limit: &RateLimit, methods: &[Method]) -> bool {
        let now = Instant::now();
        let recent = self.calls.range(self.calls.partition_point(|(at, _)| now - *at >= limit.window)..);
        let calls = || recent.clone().map(|(_, method)| method).chain(methods);
        match limit.metered {
            Metered::Calls => recent.len() + methods.len() > limit.amount,
            Metered::CallsOfMethod => {
                methods.iter().any(|method| calls().filter(|other| *other == method).count() > limit.amount)
            }
            Metered::ReplyBytes => {
                let replies = self.replies.iter().filter(|(at, _)| now - *at < limit.window);
                replies.map(|(_, byte_count)| byte_count).sum::<usize>() >= limit.amount
            }
        }
    }
}
