; An interior pointer into the first of two arrays.
method c2 ([I[I)I
    mov [rsp], rsi
    mov [rsp+8], rdx
    lea rbp, [rsi+0x10]
    call ()V {[0]=Oop [8]=Oop rbp=Derived_oop_[0]}
    mov eax, [rbp]
    return

; The base is the other array.
method c2 ([I[I)I
    mov [rsp], rsi
    mov [rsp+8], rdx
    lea rbp, [rsi+0x10]
    call ()V {[0]=Oop [8]=Oop rbp=Derived_oop_[8]}  ; error: wrong-base rbp
    mov eax, [rbp]
    return

; The base is not listed.
method c2 ([I[I)I
    mov [rsp], rsi
    mov [rsp+8], rdx
    lea rbp, [rsi+0x10]
    call ()V {[8]=Oop rbp=Derived_oop_[0]}  ; error: wrong-base rbp
    mov eax, [rbp]
    return

; A select of both arrays does not make either the base of the other's pointer.
method c2 ([I[II)I
    mov [rsp], rsi
    mov [rsp+8], rdx
    mov rax, rsi
    test ecx, ecx
    cmovne rax, rdx
    mov [rsp+0x10], rax
    lea rbp, [rsi+0x10]
    call ()V {[0]=Oop [8]=Oop [16]=Oop rbp=Derived_oop_[16]}  ; error: wrong-base rbp
    mov eax, [rbp]
    return

; Two paths each derive a pointer from their own base.
method c2 ([I[II)I
    test ecx, ecx
    je second
    mov [rsp], rsi
    lea rbp, [rsi+0x10]
    jmp join
second:
    mov [rsp], rdx
    lea rbp, [rdx+0x10]
join:
    call ()V {[0]=Oop rbp=Derived_oop_[0]}
    mov eax, [rbp]
    return

; Each path has the other's base.
method c2 ([I[II)I
    test ecx, ecx
    je second
    mov [rsp], rdx
    lea rbp, [rsi+0x10]
    jmp join
second:
    mov [rsp], rsi
    lea rbp, [rdx+0x10]
join:
    call ()V {[0]=Oop rbp=Derived_oop_[0]}  ; error: wrong-base rbp
    mov eax, [rbp]
    return

; An integer is not derived from a base that may be null.
method c2 ([IJ)J
    xor eax, eax
    test edx, edx
    cmovne rax, rsi
    mov [rsp], rax
    mov rbp, rdx
    call ()V {[0]=Oop rbp=Derived_oop_[0]}  ; error: not-an-oop rbp
    mov rax, rbp
    return

; Nor is the base's klass.
method c2 (LNode;)I snapshot
    mov [rsp], rsi
    mov ebp, [rsi+8]
    call ()V {[0]=Oop rbp=Derived_oop_[0]}  ; error: not-an-oop rbp
    mov eax, ebp
    return

; Two conditional moves on one condition choose the same object.
method c2 (LNode;LNode;I)I snapshot
    mov rbp, rsi
    test ecx, ecx
    cmove rbp, rdx
    cmove rsi, rdx
    add rsi, 12
    mov [rsp], rsi
    call ()V {rbp=Oop [0]=Derived_oop_rbp}  ; unproved: derived-base
    mov rax, [rsp]
    movzx eax, byte ptr [rax]
    return
