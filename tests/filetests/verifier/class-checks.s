; A subclass's field is loaded after an exact class check.
method c2 (LBase;)Ljava/lang/Object; snapshot
    mov r8d, [rsi+8]
    cmp r8d, klass:Holder
    jne exit
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}
    lea rax, [r12+rbp*8]
    return
exit:
    xor eax, eax
    return

; It is loaded before the check, so it may be another subclass's int (JDK-8303737).
method c2 (LBase;)Ljava/lang/Object; snapshot
    mov ebp, [rsi+0xc]
    poll {rsi=Oop rbp=NarrowOop}  ; error: not-an-oop rbp
    mov r8d, [rsi+8]
    cmp r8d, klass:Holder
    jne exit
    lea rax, [r12+rbp*8]
    return
exit:
    xor eax, eax
    return

; The check is for the class that has an int there.
method c2 (LBase;)V snapshot
    mov r8d, [rsi+8]
    cmp r8d, klass:Counter
    jne exit
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; error: not-an-oop rbp
exit:
    return

; The load is on the path where the check fails.
method c2 (LBase;)V snapshot
    mov r8d, [rsi+8]
    cmp r8d, klass:Holder
    je exit
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; unproved: class-not-established
exit:
    return

; Another object is checked.
method c2 (LBase;LBase;)V snapshot
    mov r8d, [rdx+8]
    cmp r8d, klass:Holder
    jne exit
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; unproved: class-not-established
exit:
    return

; Only one of two paths has the check.
method c2 (LBase;I)V snapshot
    test edx, edx
    je join
    mov r8d, [rsi+8]
    cmp r8d, klass:Holder
    jne exit
join:
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}  ; unproved: class-not-established
exit:
    return

; A subtype check through the table of primary supertypes.
method c2 (LBase;)V snapshot
    mov r8d, [rsi+8]
    mov r8, [r8+0x40]
    mov r9d, klass:Holder
    cmp r8, r9
    jne exit
    mov ebp, [rsi+0xc]
    poll {rbp=NarrowOop}
exit:
    return

; A reference needs an entry on the non-null side of a test.
method c2 (LNode;)LNode; snapshot
    mov rbp, rsi
    test rsi, rsi
    je exit
    call ()V {}  ; error: missing-oop rbp
exit:
    mov rax, rbp
    return

; The low half of an address may be zero when the address is not.
method c2 (LNode;)LNode; snapshot
    mov rbp, rsi
    test esi, esi
    jne exit
    call ()V {}  ; error: missing-oop rbp
exit:
    mov rax, rbp
    return

; On the null side of a test, a reference needs no entry.
method c2 (LNode;)LNode; snapshot
    mov rbp, rsi
    test rsi, rsi
    jne exit
    call ()V {}
exit:
    mov rax, rbp
    return
