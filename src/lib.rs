mod json;
mod manifest;
mod schema;
mod text;
