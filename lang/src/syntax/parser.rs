//! The parser's cursor, and the grammar of items, types and statements.

use logos::{Lexer, Logos};

use super::ast::{Block, ExprKind, Item, ItemKind, Name, Stmt, StmtKind, Type, Typed};
use super::lexer::Token;
use crate::error::{Fault, Result, refuse, require};
use crate::limits::MAX_NESTING;
use crate::source::Pos;
use crate::tree::{self, Arithmetic, Mode};

/// Parses a whole program.
pub fn parse(text: &str) -> Result<Vec<Item<'_>>> {
    let mut parser = Parser { lexer: Token::lexer(text), token: Token::End, pos: Pos(0), depth: 0 };
    parser.advance()?;
    let mut items = Vec::new();
    while parser.token != Token::End {
        items.push(parser.item()?);
    }
    Ok(items)
}

pub(super) struct Parser<'a> {
    lexer: Lexer<'a, Token>,
    /// The next token, and where it starts.
    pub token: Token,
    pub pos: Pos,
    /// How many blocks and expressions are open.
    depth: u32,
}

impl<'a> Parser<'a> {
    /// Moves on, and gives the token that was next.
    pub fn advance(&mut self) -> Result<Name<'a>> {
        let passed = Name { pos: self.pos, text: self.lexer.slice() };
        let end_of_passed = self.lexer.span().end;
        let next = self.lexer.next();
        // A program that is cut short is reported where it stops, not after its trailing comments.
        self.pos = Pos(if next.is_some() { self.lexer.span().start } else { end_of_passed } as u32);
        self.token = match next {
            Some(Ok(token)) => token,
            None => Token::End,
            Some(Err(())) => match self.lexer.source()[self.pos.0 as usize..].chars().next().unwrap_or_default() {
                '"' => refuse!(self.pos, "this string does not end on its line"),
                other => refuse!(self.pos, "unexpected character {other:?}"),
            },
        };
        Ok(passed)
    }

    pub fn accept(&mut self, token: Token) -> Result<bool> {
        if self.token == token { self.advance().map(|_| true) } else { Ok(false) }
    }

    pub fn expect(&mut self, token: Token) -> Result<Name<'a>> {
        if self.token == token { self.advance() } else { Err(self.expected(token.description())) }
    }

    pub fn expected(&self, what: &str) -> Fault {
        Fault::new(self.pos, format!("expected {what}, found {}", self.token.description()))
    }

    /// Fails unless `levels` more levels of nesting fit here.
    pub fn room_for(&self, levels: u32, pos: Pos) -> Result<()> {
        require!(self.depth + levels <= MAX_NESTING, pos, "this is nested deeper than the limit of {MAX_NESTING}");
        Ok(())
    }

    /// Parses something one level further in.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.room_for(1, self.pos)?;
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn list<T>(&mut self, open: Token, element: fn(&mut Self) -> Result<T>, close: Token) -> Result<Box<[T]>> {
        self.expect(open)?;
        let mut elements = Vec::new();
        while self.token != close {
            elements.push(element(self)?);
            if !self.accept(Token::Comma)? {
                break;
            }
        }
        self.expect(close)?;
        Ok(elements.into())
    }

    /// `name:`
    pub fn label(&mut self) -> Result<Name<'a>> {
        let name = self.expect(Token::Name)?;
        self.expect(Token::Colon)?;
        Ok(name)
    }

    /// What follows `token`, if that is next.
    fn after<T>(&mut self, token: Token, parse: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.accept(token)?.then(|| parse(self)).transpose()
    }

    fn item(&mut self) -> Result<Item<'a>> {
        let pos = self.pos;
        if self.accept(Token::Struct)? {
            let name = self.expect(Token::Name)?;
            let fields = self.list(Token::OpenBrace, Self::field, Token::CloseBrace)?;
            return Ok(Item { pos, name, kind: ItemKind::Struct(fields) });
        }
        if self.accept(Token::Fn)? {
            let name = self.expect(Token::Name)?;
            let parameters = self.list(Token::OpenParen, |parser| parser.typed(Mode::Plain), Token::CloseParen)?;
            let result = self.after(Token::Arrow, Self::ty)?;
            return Ok(Item { pos, name, kind: ItemKind::Function { parameters, result, body: self.block()? } });
        }
        if !matches!(self.token, Token::Archived | Token::Volatile | Token::Global) {
            return Err(self.expected("`struct`, `global` or `fn`"));
        }
        let archived = self.accept(Token::Archived)?;
        let mode = if self.accept(Token::Volatile)? { Mode::Volatile } else { Mode::Plain };
        self.expect(Token::Global)?;
        let Typed { name, ty, mode } = self.typed(mode)?;
        // The value is one level down, in the statement that stores it.
        let value = self.after(Token::Assign, Self::operand)?;
        self.expect(Token::Semicolon)?;
        Ok(Item { pos, name, kind: ItemKind::Global { ty, mode, archived, value } })
    }

    fn field(&mut self) -> Result<Typed<'a>> {
        let mode = match self.token {
            Token::Volatile => Mode::Volatile,
            Token::Weak => Mode::Weak,
            _ => return self.typed(Mode::Plain),
        };
        self.advance()?;
        self.typed(mode)
    }

    fn typed(&mut self, mode: Mode) -> Result<Typed<'a>> {
        Ok(Typed { name: self.label()?, ty: self.ty()?, mode })
    }

    pub fn ty(&mut self) -> Result<Type<'a>> {
        let mut rank = 0;
        while self.accept(Token::OpenBracket)? {
            rank += 1;
            self.room_for(rank, self.pos)?;
        }
        let primitive = match self.token {
            Token::I64 => Some(tree::Type::I64),
            Token::F64 => Some(tree::Type::F64),
            Token::Bool => Some(tree::Type::Bool),
            Token::Str => Some(tree::Type::Str),
            Token::I32 => Some(tree::Type::I32),
            Token::U8 => Some(tree::Type::U8),
            Token::Name => None,
            _ => return Err(self.expected("a type")),
        };
        let base = self.advance()?;
        for _ in 0..rank {
            self.expect(Token::CloseBracket)?;
        }
        Ok(Type { base, primitive, rank })
    }

    fn block(&mut self) -> Result<Block<'a>> {
        self.expect(Token::OpenBrace)?;
        let mut statements = Vec::new();
        while !self.accept(Token::CloseBrace)? {
            if self.token == Token::End {
                return Err(self.expected("`}`"));
            }
            statements.push(Stmt { pos: self.pos, kind: self.nested(Self::statement)? });
        }
        Ok(statements.into())
    }

    fn statement(&mut self) -> Result<StmtKind<'a>> {
        if self.accept(Token::If)? {
            return self.rest_of_if();
        }
        if self.accept(Token::While)? {
            return Ok(StmtKind::While(Box::new(self.expr()?), self.block()?));
        }
        if self.accept(Token::For)? {
            let variable = self.expect(Token::Name)?.text;
            self.expect(Token::In)?;
            let low = self.expr()?;
            self.expect(Token::DotDot)?;
            return Ok(StmtKind::For(variable, Box::new([low, self.expr()?]), self.block()?));
        }
        let statement = self.simple_statement()?;
        self.expect(Token::Semicolon)?;
        Ok(statement)
    }

    fn rest_of_if(&mut self) -> Result<StmtKind<'a>> {
        let mut arms = Vec::new();
        loop {
            arms.push((self.expr()?, self.block()?));
            if !self.accept(Token::Else)? {
                return Ok(StmtKind::If(arms.into(), Block::default()));
            }
            if !self.accept(Token::If)? {
                return Ok(StmtKind::If(arms.into(), self.block()?));
            }
        }
    }

    fn simple_statement(&mut self) -> Result<StmtKind<'a>> {
        if self.accept(Token::Let)? {
            let name = self.expect(Token::Name)?.text;
            let ty = self.after(Token::Colon, Self::ty)?;
            self.expect(Token::Assign)?;
            return Ok(StmtKind::Let(name, ty.map(Box::new), Box::new(self.expr()?)));
        }
        if self.accept(Token::Break)? {
            return Ok(StmtKind::Break);
        }
        if self.accept(Token::Continue)? {
            return Ok(StmtKind::Continue);
        }
        if self.accept(Token::Return)? {
            return Ok(StmtKind::Return((self.token != Token::Semicolon).then(|| self.expr()).transpose()?));
        }
        let start = self.pos;
        let target = self.expr()?;
        let operator = match self.token {
            Token::Assign => None,
            Token::PlusAssign => Some(Arithmetic::Add),
            Token::MinusAssign => Some(Arithmetic::Subtract),
            Token::StarAssign => Some(Arithmetic::Multiply),
            _ => return Ok(StmtKind::Expr(target)),
        };
        let assignable = matches!(target.kind, ExprKind::Name(_) | ExprKind::Field(..) | ExprKind::Element(_));
        require!(assignable && !target.parenthesised, start, "only a variable, a field or an element can be assigned");
        self.advance()?;
        // `x += e` on a local becomes `x = x + e`, which puts `e` one level down.
        let value = if operator.is_some() { self.operand()? } else { self.expr()? };
        Ok(StmtKind::Assign(operator, Box::new([target, value])))
    }
}
