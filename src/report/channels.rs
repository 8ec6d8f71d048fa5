//! Where the report goes. Each URL is a credential, and stays out of every message.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use url::Url;

use super::Report;
use crate::config::{ReportSettings, Secret};

/// The longest that one attempt takes.
pub const SEND_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Report destinations (prefer the variables, since flags show in ps)")]
pub struct Destinations {
    /// A Slack incoming webhook
    #[arg(long, env = "TFCHURN_SLACK_URL", hide_env_values = true, value_name = "URL")]
    slack_url: Option<Secret>,
    /// Receives the report as JSON, by POST
    #[arg(long, env = "TFCHURN_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    webhook_url: Option<Secret>,
    /// smtps://USER:PASSWORD@HOST, or smtp://USER:PASSWORD@HOST:587?tls=required
    #[arg(long, env = "TFCHURN_SMTP_URL", hide_env_values = true, value_name = "URL")]
    smtp_url: Option<Secret>,
}

pub enum Channel {
    Slack(Url),
    Webhook(Url),
    Mail { transport: Box<AsyncSmtpTransport<Tokio1Executor>>, from: Mailbox, to: Vec<Mailbox> },
}

impl Destinations {
    /// Checks all that can be checked without sending.
    pub fn create_channels(&self, settings: &ReportSettings) -> anyhow::Result<Vec<Channel>> {
        fn get_nonempty_url(url: &Option<Secret>) -> Option<&str> {
            url.as_ref().map(Secret::expose_secret).filter(|url| !url.is_empty())
        }
        let parse_http_url = |url: &str, variable: &str| {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.with_context(|| format!("{variable} is not an https:// or http:// URL"))
        };
        let channels = [
            get_nonempty_url(&self.slack_url).map(|url| parse_http_url(url, "TFCHURN_SLACK_URL").map(Channel::Slack)),
            get_nonempty_url(&self.webhook_url)
                .map(|url| parse_http_url(url, "TFCHURN_WEBHOOK_URL").map(Channel::Webhook)),
            get_nonempty_url(&self.smtp_url).map(|url| Channel::create_mail(url, settings)),
        ];
        if get_nonempty_url(&self.smtp_url).is_none() && !settings.mail_to.is_empty() {
            tracing::warn!("report.mail_to is set but TFCHURN_SMTP_URL is not, so no mail is sent");
        }
        channels.into_iter().flatten().collect()
    }
}

impl Channel {
    fn create_mail(url: &str, settings: &ReportSettings) -> anyhow::Result<Self> {
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(url).map_err(|_| {
            anyhow!(
                "TFCHURN_SMTP_URL is not a URL such as smtps://USER:PASSWORD@HOST or \
                 smtp://USER:PASSWORD@HOST:587?tls=required, with the user and password percent-encoded"
            )
        })?;
        // With a password, STARTTLS is required whatever the `tls` parameter says: a server that does not offer it, or
        // a network that strips the offer, would otherwise get the password in clear text.
        let url = Url::parse(url)?;
        if url.scheme() == "smtp" && url.password().is_some() {
            let parameters = TlsParameters::new(url.host_str().unwrap_or_default().to_owned());
            builder = builder.tls(Tls::Required(parameters.context("cannot set up TLS for TFCHURN_SMTP_URL")?));
        }
        let from = settings.mail_from.as_ref().filter(|_| !settings.mail_to.is_empty());
        let from = from.context("TFCHURN_SMTP_URL needs report.mail_from and report.mail_to in the config file")?;
        let to = settings.mail_to.iter().map(|address| address.0.clone()).collect();
        Ok(Self::Mail { transport: Box::new(builder.build()), from: from.0.clone(), to })
    }

    pub fn get_name(&self) -> &'static str {
        match self {
            Self::Slack(_) => "slack",
            Self::Webhook(_) => "webhook",
            Self::Mail { .. } => "mail",
        }
    }

    pub async fn send(&self, report: &Report<'_>) -> anyhow::Result<()> {
        let sent = tokio::time::timeout(SEND_TIMEOUT, self.send_once(report)).await;
        sent.unwrap_or_else(|_| Err(anyhow!("no answer in {} s", SEND_TIMEOUT.as_secs())))
            .with_context(|| format!("cannot send the report by {}", self.get_name()))
    }

    async fn send_once(&self, report: &Report<'_>) -> anyhow::Result<()> {
        // The same on every attempt, so that a receiver can drop a repeat.
        let id = format!("tfchurn-{}-{}", report.current.from.as_second(), report.current.to.as_second());
        match self {
            Self::Slack(url) => {
                let response = post_json(url, &id, &report.render_slack()).await?;
                let status = response.status();
                if !status.is_success() {
                    let code = read_slack_error(response, url).await.map(|code| format!(" ({code})"));
                    bail!("the server answered {status}{}", code.unwrap_or_default());
                }
                Ok(())
            }
            Self::Webhook(url) => {
                // The response body is left out, as error pages repeat the path.
                let status = post_json(url, &id, report).await?.status();
                anyhow::ensure!(status.is_success(), "the server answered {status}");
                Ok(())
            }
            Self::Mail { transport, from, to } => {
                let message = (to.iter().cloned())
                    .fold(Message::builder(), |message, to| message.to(to))
                    .from(from.clone())
                    .subject(format!("Terraform churn: {}", report.headline))
                    .message_id(None)
                    .multipart(MultiPart::alternative_plain_html(report.render_markdown(), report.render_html()?))?;
                // Its text already holds its cause.
                transport.send(message).await.map_err(|error| match error.to_string() {
                    text if error.is_client() && text.contains("STARTTLS") => anyhow!(
                        "{text}. tfchurn sends a password only over TLS: use the server's TLS port in \
                         TFCHURN_SMTP_URL, or remove the user, the password and the tls parameter"
                    ),
                    text => anyhow!(text),
                })?;
                Ok(())
            }
        }
    }
}

async fn post_json(url: &Url, id: &str, body: &impl serde::Serialize) -> anyhow::Result<reqwest::Response> {
    // A redirect would turn the POST into a GET that seems to succeed.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let client = client.user_agent(concat!("tfchurn/", env!("CARGO_PKG_VERSION"))).build()?;
    let request = client.post(url.clone()).header("Idempotency-Key", id).json(body);
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

/// Returns Slack's error code, such as `channel_is_archived`. Any other body is dropped, as it may repeat `url`.
async fn read_slack_error(mut response: reqwest::Response, url: &Url) -> Option<String> {
    const MAX_BYTES: usize = 64;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return None;
        }
    }
    let code = str::from_utf8(&body).ok()?.trim();
    let is_code = code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    (is_code && !url.as_str().contains(code)).then(|| code.to_owned())
}
