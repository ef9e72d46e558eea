mod admission;
mod audit;
mod config;
mod json;
mod manifest;
mod rules;
mod schema;
mod text;
