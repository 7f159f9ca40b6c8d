//! The sample language.
