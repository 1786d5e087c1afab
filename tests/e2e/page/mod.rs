//! The web page, in headless Chromium against the real daemon.

mod browser;
mod connection;
mod impostor;
mod inbox;
mod review;
mod run;
mod session;
mod spending;
